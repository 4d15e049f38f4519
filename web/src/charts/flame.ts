// A flame graph with its root on top: click or Enter zooms, and the arrows move.
import { numberParam, remember } from "../route";
import { token } from "../theme";
import type { Matcher } from "../ui/controls";
import { hideTip, showTip, type Tip } from "../ui/tooltip";
import { type Frame, type Frames, weightOfMatches } from "./flame_layout";
import { Surface } from "./surface";
import { Viewport } from "./viewport";

const ROW = 20;
const NARROWEST = 0.5;
const LEAST_REST = 3;
const LEAST_NAMED_REST = 110;
const USUAL_WIDTH = 1400;

export interface FlameOptions<Node> {
  frames: Frames<Node>;
  params: URLSearchParams;
  signal: AbortSignal;
  colourOf: (node: Node) => string;
  describe: (frame: Frame<Node>) => Tip;
  linkOf?: (node: Node) => string | undefined;
  onZoom?: (frame: Frame<Node>) => void;
}

export class Flame<Node> {
  readonly element: HTMLElement;
  private readonly surface: Surface;
  private readonly viewport: Viewport;
  private readonly fills: string[];
  private readonly colours = {
    muted: token("frame-muted"),
    rest: token("grid"),
    match: token("frame-match"),
    outline: token("text"),
  };
  private zoomed: Frame<Node>;
  private pointed: Frame<Node> | undefined;
  private matching: Set<Frame<Node>> | undefined;

  constructor(private readonly options: FlameOptions<Node>) {
    const { frames, params, signal } = options;
    this.fills = frames.map(({ node }) => (node ? options.colourOf(node) : this.colours.muted));
    const wanted = frames[numberParam(params, "zoom") ?? 0];
    this.zoomed = wanted && wanted.right > wanted.left ? wanted : frames[0];
    this.surface = new Surface(
      "Flame graph. Arrows move, Enter zooms, Escape zooms out.",
      signal,
      (top) => this.paint(top),
    );
    this.viewport = new Viewport([this.zoomed.left, this.zoomed.right], () =>
      this.surface.invalidate(),
    );
    this.element = this.surface.element;
    this.element.onpointermove = (event) =>
      this.point(this.frameAt(event), [event.clientX, event.clientY]);
    this.element.onclick = (event) => this.zoomTo(this.frameAt(event) ?? this.zoomed);
    this.element.onkeydown = (event) => this.takeKey(event);
    this.fitHeight();
    options.onZoom?.(this.zoomed);
  }

  /** Returns the weight of the frames that it marks. */
  highlight(matches: Matcher): number {
    const { frames } = this.options;
    this.matching = matches && new Set(frames.filter(({ node, name }) => node && matches(name)));
    this.surface.invalidate();
    return this.matching ? weightOfMatches(frames, this.matching) : 0;
  }

  zoomTo(frame: Frame<Node>): void {
    if (frame.right <= frame.left) return;
    this.zoomed = frame;
    remember({ zoom: frame.index || null });
    this.fitHeight();
    this.viewport.glideTo([frame.left, frame.right]);
    this.options.onZoom?.(frame);
  }

  private fitHeight(): void {
    const { left, right } = this.zoomed;
    const least = (NARROWEST * (right - left)) / USUAL_WIDTH;
    let deepest = 0;
    for (const frame of this.options.frames)
      if (Math.min(frame.right, right) - Math.max(frame.left, left) >= least)
        deepest = Math.max(deepest, frame.depth);
    this.surface.setContentHeight((deepest + 2) * ROW);
  }

  private paint(top: number): void {
    const { surface, colours, matching } = this;
    const x = this.viewport.scale(surface.width);
    for (const frame of this.options.frames) {
      const [left, right, y] = [x(frame.left), x(frame.right), frame.depth * ROW];
      const shown = Math.min(right, surface.width) - Math.max(left, 0);
      if (shown < NARROWEST || y + ROW < top || y > top + surface.height) continue;
      const fill = !matching
        ? this.fills[frame.index]
        : matching.has(frame)
          ? colours.match
          : undefined;
      surface.context.globalAlpha = frame.depth < this.zoomed.depth ? 0.55 : 1;
      surface.bar(left, right, y, ROW - 1, fill ?? colours.muted, frame.name);
      if (shown >= LEAST_REST) this.paintRest(frame, x);
    }
    surface.context.globalAlpha = 1;
    if (!this.pointed) return;
    const [left, right] = [
      Math.max(x(this.pointed.left), 0),
      Math.min(x(this.pointed.right), surface.width),
    ];
    surface.context.strokeStyle = colours.outline;
    surface.context.strokeRect(
      left + 0.5,
      this.pointed.depth * ROW + 0.5,
      right - left - 2,
      ROW - 2,
    );
  }

  /** Without this, children that are too small to draw would pass for the frame's own weight. */
  private paintRest(
    { children, left, childrenRight, depth }: Frame<Node>,
    x: (at: number) => number,
  ): void {
    const narrow = children.find((child) => x(child.right) - x(child.left) < NARROWEST);
    const [from, to] = [x(narrow?.left ?? children.at(-1)?.right ?? left), x(childrenRight)];
    if (to - from >= LEAST_REST && to > 0 && from < this.surface.width)
      this.surface.bar(
        from,
        to,
        (depth + 1) * ROW,
        ROW - 1,
        this.colours.rest,
        to - from > LEAST_NAMED_REST ? "(small frames)" : "",
      );
  }

  private frameAt(event: MouseEvent): Frame<Node> | undefined {
    const [x, y] = this.surface.pointOf(event);
    const [at, depth] = [this.viewport.valueAt(x, this.surface.width), Math.floor(y / ROW)];
    return this.options.frames.find(
      (frame) => frame.depth === depth && frame.left <= at && at < frame.right,
    );
  }

  private point(frame: Frame<Node> | undefined, at: [number, number]): void {
    if (frame !== this.pointed) this.surface.invalidate();
    this.pointed = frame;
    this.element.style.cursor = frame ? "pointer" : "";
    showTip(frame && this.options.describe(frame), ...at);
  }

  private moveTo(frame: Frame<Node> | undefined): void {
    if (!frame) return;
    if (frame.right <= this.zoomed.left || frame.left >= this.zoomed.right) this.zoomTo(frame);
    const { left, right } = this.zoomed;
    const x = (Math.max(frame.left - left, 0) / (right - left)) * this.surface.width;
    this.surface.reveal(frame.depth * ROW, (frame.depth + 1) * ROW);
    this.point(frame, this.surface.windowPointOf(x, (frame.depth + 0.5) * ROW));
  }

  private takeKey(event: KeyboardEvent): void {
    const frame = this.pointed ?? this.zoomed;
    const siblings = frame.parent?.children ?? [];
    const actions: Record<string, (() => void) | undefined> = {
      ArrowUp: () => this.moveTo(frame.parent),
      ArrowDown: () => this.moveTo(frame.children[0]),
      ArrowLeft: () => this.moveTo(siblings[siblings.indexOf(frame) - 1]),
      ArrowRight: () => this.moveTo(siblings[siblings.indexOf(frame) + 1]),
      Enter: () => this.zoomTo(frame),
      Escape: () => {
        hideTip();
        this.zoomTo(this.options.frames[0]);
      },
      o: () => {
        const link = frame.node && this.options.linkOf?.(frame.node);
        if (link) location.hash = link;
      },
    };
    const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actions[event.key];
    action?.();
    if (action) event.preventDefault();
  }
}
