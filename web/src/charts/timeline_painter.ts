// Draws the rows of a timeline, in time that depends on the pixels and not on the marks.
import { type Arrow, firstReaching, KINDS, type Mark, type Track } from "../data/timeline";
import { palette, token } from "../theme";
import type { Matcher } from "../ui/controls";
import { moment, plural, threadId } from "../ui/format";
import type { Surface } from "./surface";
import type { Range, Viewport } from "./viewport";

export const AXIS = 26;
export const HEADING = 20;
export const STATE = 8;
export const LEVEL = 17;

const MOST_ARROWS = 1500;
const TICK_SPACING = 130;

/** A track where it lies in the content. */
export interface Lane {
  track: Track;
  top: number;
  bottom: number;
  /** Those that are drawn. */
  levels: Track["levels"];
}

export const levelsTop = (lane: Lane): number => lane.top + HEADING + STATE;

export function timelineColours() {
  return {
    text: token("text"),
    faint: token("faint"),
    grid: token("grid"),
    paper: token("card"),
    dense: token("call-dense"),
    muted: token("frame-muted"),
    match: token("frame-match"),
    running: token("running"),
    blocked: token("blocked"),
    preempted: token("preempted"),
    paused: token("paused"),
    closeUp: token("close-up"),
    arrow: token("arrow"),
  };
}

function ticksOf([from, to]: Range, width: number): { step: number; times: number[] } {
  const rough = Math.max(((to - from) * TICK_SPACING) / width, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(from / step);
  return {
    step,
    times: Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step),
  };
}

export class TimelinePainter {
  private readonly colours = timelineColours();
  private fills: string[] = [];
  private x: (time: number) => number = () => 0;

  constructor(
    private readonly surface: Surface,
    private readonly viewport: Viewport,
    private readonly names: string[],
  ) {
    this.highlight(undefined);
  }

  highlight(matches: Matcher): void {
    const { match, muted } = this.colours;
    this.fills = this.names.map(
      matches ? (name) => (matches(name) ? match : muted) : palette("call-palette"),
    );
  }

  paint(top: number, lanes: Lane[], laneOf: Map<number, Lane>, arrows: Arrow[]): void {
    const { context, width, height } = this.surface;
    this.x = this.viewport.scale(width);
    const { step, times } = ticksOf(this.viewport.range, width);
    context.fillStyle = this.colours.grid;
    for (const time of times) context.fillRect(Math.round(this.x(time)), top, 1, height);
    for (const lane of lanes)
      if (lane.bottom > top && lane.top < top + height) this.paintLane(lane, top);
    this.paintArrows(arrows, laneOf, top);

    context.fillStyle = this.colours.paper;
    context.fillRect(0, top, width, AXIS);
    context.fillStyle = this.colours.grid;
    context.fillRect(0, top + AXIS - 1, width, 1);
    context.fillStyle = this.colours.faint;
    for (const time of times) {
      context.fillRect(Math.round(this.x(time)), top + AXIS - 7, 1, 6);
      context.fillText(
        moment(time, step, this.viewport.range[1]),
        this.x(time) + 4,
        top + AXIS / 2,
      );
    }
  }

  private paintLane(lane: Lane, top: number): void {
    const { surface, colours, x } = this;
    const { thread, closeUps, absences, levels } = lane.track;
    for (const { from_ns, to_ns } of closeUps)
      this.band(from_ns, to_ns, lane.top + 2, lane.bottom - lane.top - 2, colours.closeUp);
    const hidden = levels.length - lane.levels.length;
    const label = `${hidden ? "▸" : "▾"} ${thread.name}`;
    surface.context.fillStyle = colours.text;
    surface.context.fillText(label, 2, lane.top + HEADING / 2 + 1);
    surface.context.fillStyle = colours.faint;
    const after = surface.context.measureText(label).width + 10;
    surface.context.fillText(
      [threadId(thread.tid), hidden && plural(hidden, "more level")].filter(Boolean).join(" · "),
      after,
      lane.top + HEADING / 2 + 1,
    );

    const y = lane.top + HEADING;
    if (x(thread.end_ns) > 0)
      surface.bar(x(thread.start_ns), x(thread.end_ns), y + 2, 2, colours.running);
    this.eachRun(absences, (mark, left, right) => {
      const fill = mark.kind === KINDS.preempted ? colours.preempted : colours.blocked;
      surface.bar(left, right, y, STATE - 2, mark.kind === KINDS.paused ? colours.paused : fill);
    });
    const first = Math.max(Math.floor((top - levelsTop(lane)) / LEVEL), 0);
    const end = first + surface.height / LEVEL + 2;
    lane.levels
      .slice(first, end)
      .forEach((level, i) => this.paintLevel(level, levelsTop(lane) + (first + i) * LEVEL));
  }

  private paintLevel({ calls, ticks }: Track["levels"][number], y: number): void {
    const { surface, colours } = this;
    this.eachRun(calls, (mark, left, right) => {
      const fill = this.fills[mark.function] ?? colours.dense;
      surface.bar(
        left,
        right,
        y,
        LEVEL - 1,
        fill,
        right - left > 2 ? this.names[mark.function] : "",
      );
    });
    this.eachRun(ticks, (mark, left) => {
      const isProbe = mark.kind === KINDS.probe;
      surface.bar(
        left,
        left + 1,
        y + (isProbe ? 0 : 5),
        isProbe ? LEVEL - 1 : 6,
        isProbe ? colours.arrow : colours.dense,
      );
    });
  }

  /** Visits the marks in view. Of those that lie within one pixel, it visits only the first. */
  private eachRun(marks: Mark[], draw: (mark: Mark, left: number, right: number) => void): void {
    const [from, to] = this.viewport.range;
    const pixel = (to - from) / this.surface.width;
    for (let i = firstReaching(marks, from), mark; (mark = marks[i]) && mark.start <= to;) {
      const isNarrow = mark.end - mark.start < pixel;
      const left = isNarrow ? Math.floor(this.x(mark.start)) : this.x(mark.start);
      draw(mark, left, isNarrow ? left + 1 : this.x(mark.end));
      i = isNarrow ? firstReaching(marks, from + (left + 1) * pixel, i + 1) : i + 1;
    }
  }

  private band(from: number, to: number, y: number, height: number, fill: string): void {
    const [left, right] = [this.x(from), this.x(to)];
    if (right > 0 && left < this.surface.width)
      this.surface.bar(left, Math.max(right, left + 2), y, height, fill);
  }

  private paintArrows(arrows: Arrow[], laneOf: Map<number, Lane>, top: number): void {
    const { context, height } = this.surface;
    const [from, to] = this.viewport.range;
    const yOf = (thread: number) => (laneOf.get(thread)?.top ?? NaN) + HEADING + STATE / 2;
    const isInView = (y: number) => y >= top && y <= top + height;
    const shown = arrows.filter(
      (arrow) =>
        arrow.to_ns >= from &&
        arrow.from_ns <= to &&
        (isInView(yOf(arrow.from_thread)) || isInView(yOf(arrow.to_thread))),
    );
    // A crowd of them is drawn thinner and fainter, so that the calls show through.
    const stride = Math.ceil(shown.length / MOST_ARROWS);
    context.globalAlpha = Math.min(Math.max(60 / shown.length, 0.1), 0.9);
    context.strokeStyle = this.colours.arrow;
    context.beginPath();
    for (let i = 0, arrow; (arrow = shown[i]); i += stride) {
      const [x1, y1, x2, y2] = [
        this.x(arrow.from_ns),
        yOf(arrow.from_thread),
        this.x(arrow.to_ns),
        yOf(arrow.to_thread),
      ];
      const angle = Math.atan2(y2 - y1, x2 - x1);
      context.moveTo(x1, y1);
      context.lineTo(x2, y2);
      for (const turn of shown.length > 300 ? [] : [-0.4, 0.4]) {
        context.moveTo(x2, y2);
        context.lineTo(x2 - 7 * Math.cos(angle + turn), y2 - 7 * Math.sin(angle + turn));
      }
    }
    context.stroke();
    context.globalAlpha = 1;
  }
}
