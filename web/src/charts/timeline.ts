// A lane for each thread, with zoom and pan.
import {
  type Arrow,
  firstReaching,
  type Mark,
  type Timeline,
  type Track,
  tracksOf,
} from "../data/timeline";
import { numberParam, remember } from "../route";
import type { Matcher } from "../ui/controls";
import { hideTip, showTip, type Tip } from "../ui/tooltip";
import { listenForGestures, type Movable } from "./gestures";
import { Surface } from "./surface";
import {
  AXIS,
  HEADING,
  type Lane,
  LEVEL,
  levelsTop,
  STATE,
  TimelinePainter,
} from "./timeline_painter";
import { type Range, Viewport } from "./viewport";

const SHORTEST_RANGE_NS = 50;
const LANE_GAP = 6;
const FEWEST_LEVELS = 3;
const SCREEN_ROWS = 32;
const REACH = 3; // In pixels, for pointing at narrow marks.
const SETTLE_MS = 150;

export interface TimelineOptions {
  timeline: Timeline;
  params: URLSearchParams;
  signal: AbortSignal;
  describeMark: (mark: Mark) => Tip;
  describeArrow: (arrow: Arrow) => Tip;
  onMove: (range: Range) => void;
}

export class TimelineChart implements Movable {
  readonly element: HTMLElement;
  private readonly surface: Surface;
  private readonly viewport: Viewport;
  private readonly painter: TimelinePainter;
  private readonly tracks: Track[];
  private readonly whole: Range;
  private readonly arrows: Arrow[];
  /** The threads that show all their levels. */
  private readonly opened: Set<number>;
  private lanes: Lane[] = [];
  private laneOf = new Map<number, Lane>();
  private settling = 0;

  constructor(private readonly options: TimelineOptions) {
    const { timeline, params, signal } = options;
    this.tracks = tracksOf(timeline);
    this.arrows = [...(timeline.arrows ?? []), ...(timeline.launches ?? [])];
    this.whole = [
      timeline.outline.from_ns,
      Math.max(timeline.outline.to_ns, timeline.outline.from_ns + SHORTEST_RANGE_NS),
    ];
    this.surface = new Surface(
      "Timeline. Plus and minus zoom, arrows pan, Escape shows all.",
      signal,
      (top) => this.painter.paint(top, this.lanes, this.laneOf, this.arrows),
    );
    const range = this.limit([
      numberParam(params, "from") ?? this.whole[0],
      numberParam(params, "to") ?? this.whole[1],
    ]);
    this.viewport = new Viewport(range, () => this.moved());
    this.painter = new TimelinePainter(this.surface, this.viewport, timeline.names);
    this.element = this.surface.element;
    this.opened = new Set(params.get("open")?.split(".").map(Number));
    const wanted = this.tracks.find(({ thread }) => thread.tid === numberParam(params, "tid"))
      ?.thread.id;
    if (wanted !== undefined) this.opened.add(wanted);
    this.arrange();
    requestAnimationFrame(() => {
      this.element.scrollTop =
        numberParam(params, "y") ?? (this.laneOf.get(wanted ?? -1)?.top ?? 0) - AXIS;
    });
    listenForGestures(this.element, this);
    this.element.addEventListener("scroll", () => this.rememberSoon());
    signal.addEventListener("abort", () => clearTimeout(this.settling));
    options.onMove(range);
  }

  highlight(matches: Matcher): void {
    this.painter.highlight(matches);
    this.surface.invalidate();
  }

  zoom(factor: number, x = this.surface.width / 2): void {
    const [from, to] = this.viewport.range;
    const pivot = this.viewport.valueAt(x, this.surface.width);
    const scale = Math.max(factor, SHORTEST_RANGE_NS / (to - from));
    this.viewport.jumpTo(
      this.limit([pivot - (pivot - from) * scale, pivot + (to - pivot) * scale]),
    );
  }

  pan(pixels: number): void {
    const [from, to] = this.viewport.range;
    const shift = (pixels / this.surface.width) * (to - from);
    this.viewport.jumpTo(this.limit([from + shift, to + shift]));
  }

  reset(): void {
    this.viewport.glideTo(this.whole);
  }

  /** Shows that time with a margin, and opens the thread if one is given. */
  focusOn(start: number, end: number, thread?: number): void {
    if (thread !== undefined) {
      this.opened.add(thread);
      this.arrange();
      this.element.scrollTop = (this.laneOf.get(thread)?.top ?? 0) - AXIS;
    }
    this.viewport.glideTo(this.limit(withMargin(start, end)));
  }

  hover(event: MouseEvent): void {
    const { lane, mark, arrow, isHeading } = this.find(event);
    this.element.style.cursor = mark || (lane && isHeading) ? "pointer" : "";
    const tip = arrow ? this.options.describeArrow(arrow) : mark && this.options.describeMark(mark);
    showTip(tip, event.clientX, event.clientY);
  }

  click(event: MouseEvent): void {
    const { lane, mark, isHeading } = this.find(event);
    if (mark && mark.end > mark.start) this.focusOn(mark.start, mark.end);
    if (!lane || !isHeading) return;
    if (!this.opened.delete(lane.track.thread.id)) this.opened.add(lane.track.thread.id);
    this.arrange();
    this.rememberSoon();
  }

  private arrange(): void {
    const usual = levelsThatFit(this.tracks);
    let top = AXIS;
    this.lanes = this.tracks.map((track) => {
      const levels = this.opened.has(track.thread.id) ? track.levels : someLevels(track, usual);
      return {
        track,
        levels,
        top,
        bottom: (top += HEADING + STATE + levels.length * LEVEL + LANE_GAP),
      };
    });
    this.laneOf = new Map(this.lanes.map((lane) => [lane.track.thread.id, lane]));
    this.surface.setContentHeight(top);
    this.surface.invalidate();
  }

  private limit([from, to]: Range): Range {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, SHORTEST_RANGE_NS), last - first);
    const start = Math.min(Math.max(from, first), last - length);
    return [start, start + length];
  }

  private moved(): void {
    hideTip();
    this.surface.invalidate();
    this.options.onMove(this.viewport.range);
    this.rememberSoon();
  }

  /** Browsers limit how often a page may rewrite its URL. */
  private rememberSoon(): void {
    clearTimeout(this.settling);
    if (this.options.signal.aborted) return;
    this.settling = setTimeout(() => {
      const [from, to] = this.viewport.range.map(Math.round);
      remember({
        from,
        to,
        y: Math.round(this.element.scrollTop) || null,
        open: [...this.opened].join("."),
        tid: null,
      });
    }, SETTLE_MS);
  }

  private find(event: MouseEvent): {
    lane?: Lane;
    mark?: Mark;
    arrow?: Arrow;
    isHeading?: boolean;
  } {
    const [x, y] = this.surface.pointOf(event);
    const lane = this.lanes.find(({ top, bottom }) => y >= top && y < bottom);
    if (!lane || y < this.element.scrollTop + AXIS) return {};
    if (y < lane.top + HEADING - REACH) return { lane, isHeading: true };
    const timeAt = (offset: number) => this.viewport.valueAt(x + offset, this.surface.width);
    const within = (marks: Mark[] = [], reach: number) => {
      const mark = marks[firstReaching(marks, timeAt(-reach))];
      return mark && mark.start <= timeAt(reach) ? mark : undefined;
    };
    if (y < levelsTop(lane)) {
      const isNear = (thread: number, time: number) =>
        thread === lane.track.thread.id && time >= timeAt(-REACH) && time <= timeAt(REACH);
      const arrow = this.arrows.find(
        (it) => isNear(it.from_thread, it.from_ns) || isNear(it.to_thread, it.to_ns),
      );
      return { lane, arrow, mark: within(lane.track.absences, 1) };
    }
    const depth = Math.floor((y - levelsTop(lane)) / LEVEL);
    const level = lane.levels[depth];
    return {
      lane,
      mark: within(level?.calls, 0) ?? within(level?.ticks, REACH) ?? within(level?.calls, REACH),
    };
  }
}

/** For each lane, so that all of them fill about one screen. */
function levelsThatFit(tracks: Track[]): number {
  if (tracks.length === 1) return Infinity;
  const rowsAt = (most: number) =>
    tracks.reduce((rows, { levels }) => rows + Math.min(levels.length, most) + 2, 0);
  let most = FEWEST_LEVELS;
  while (most < SCREEN_ROWS && rowsAt(most + 1) <= SCREEN_ROWS) most++;
  return most;
}

/** About `most` of them. The outer ones that hold a single call, such as `main`, go first. */
function someLevels({ levels }: Track, most: number): Track["levels"] {
  if (levels.length <= most + 1) return levels;
  const busy = levels.findIndex(({ calls }) => calls.length > 1);
  const first = Math.min(Math.max(busy - 1, 0), levels.length - most);
  return levels.slice(first, first + most);
}

export function withMargin(start: number, end: number): Range {
  const margin = Math.ceil((end - start) / 16);
  return [start - margin, end + margin];
}
