// A canvas as large as its window onto content of any height, which scrolls natively.
import { token } from "../theme";
import { h, onResize, styled } from "../ui/dom";
import { hideTip } from "../ui/tooltip";

export const LABEL_SIZE = 11;

const LEAST_LABEL_WIDTH = 28;
const PADDING = 4;

export class Surface {
  readonly element: HTMLElement;
  readonly context: CanvasRenderingContext2D;
  width = 0;
  height = 0;
  private readonly canvas = h("canvas");
  private readonly content = h("div", this.canvas);
  private readonly font = `${LABEL_SIZE}px ${token("mono")}`;
  private letterWidth = 1;
  private isDue = false;

  /** `paint` draws in the content's coordinates, of which `top` is the first that shows. */
  constructor(
    label: string,
    signal: AbortSignal,
    private readonly paint: (top: number) => void,
  ) {
    const context = this.canvas.getContext("2d");
    if (!context) throw new Error("This browser cannot draw on a canvas.");
    this.context = context;
    this.element = h(
      "div.surface",
      { id: "surface", tabindex: 0, role: "application", "aria-label": label },
      this.content,
    );
    this.element.onscroll = () => this.invalidate();
    this.element.onpointerleave = this.element.onblur = hideTip;
    onResize(this.element, signal, () => this.resize());
  }

  setContentHeight(height: number): void {
    styled(this.content, { height: `${height}px` });
    this.element.style.setProperty("--content", `${height}px`);
  }

  /** Scrolls as little as will show these rows of the content. */
  reveal(top: number, bottom: number): void {
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, bottom - this.height), top);
  }

  pointOf({ clientX, clientY }: MouseEvent): [x: number, y: number] {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top + this.element.scrollTop];
  }

  windowPointOf(x: number, y: number): [x: number, y: number] {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [left + x, top + y - this.element.scrollTop];
  }

  invalidate(): void {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      this.draw();
    });
  }

  /** A bar that may reach far past either edge, with as much of its name as fits. */
  bar(left: number, right: number, y: number, height: number, fill: string, name = ""): void {
    const x = Math.max(left, 0);
    const width = Math.min(right, this.width) - x;
    this.context.fillStyle = fill;
    this.context.fillRect(x, y, width > 2.5 ? width - 1 : Math.max(width, 0.6), height);
    if (width < LEAST_LABEL_WIDTH || !name) return;
    const room = width - 2 * PADDING;
    this.context.fillStyle = inkOn(fill);
    this.context.fillText(
      shorten(name, Math.floor(room / this.letterWidth)),
      x + PADDING,
      y + height / 2 + 0.5,
      room,
    );
  }

  private resize(): void {
    [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight];
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    styled(this.canvas, { width: `${this.width}px`, height: `${this.height}px` });
    this.context.font = this.font;
    this.context.textBaseline = "middle";
    this.letterWidth = this.context.measureText("m").width;
    this.draw();
  }

  private draw(): void {
    if (!this.width) return;
    const [scale, top] = [devicePixelRatio, Math.round(this.element.scrollTop)];
    this.context.setTransform(scale, 0, 0, scale, 0, -top * scale);
    this.context.clearRect(0, top, this.width, this.height);
    this.paint(top);
  }
}

/** A qualified name loses its template arguments, then its scopes, and only then its end. */
function shorten(name: string, letters: number): string {
  for (let before = ""; name.length > letters && name !== before;) {
    before = name;
    name = name.replace(/(?<=\w)<[^<>]*>/g, "");
    if (name === before) name = name.replace(/^[\w ()]+::/, "");
  }
  return name.length > letters ? `${name.slice(0, letters - 1)}…` : name;
}

/** For a fill of the form #rrggbb. */
function inkOn(fill: string): string {
  const rgb = Number.parseInt(fill.slice(1), 16);
  const brightness = 0.3 * (rgb >> 16) + 0.59 * ((rgb >> 8) & 255) + 0.11 * (rgb & 255);
  return brightness > 128 ? "#1b1814" : "#f6f4f0";
}
