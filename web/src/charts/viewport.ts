// The horizontal range that a chart shows, which can glide to another.

export type Range = [from: number, to: number];

const GLIDE_MS = 200;

export class Viewport {
  private glide = 0;

  constructor(
    public range: Range,
    private readonly onMove: () => void,
  ) {}

  /** Where a value lies across `width` pixels. */
  scale(width: number): (value: number) => number {
    const [from, to] = this.range;
    return (value) => ((value - from) * width) / (to - from);
  }

  valueAt(x: number, width: number): number {
    return this.range[0] + (x / width) * (this.range[1] - this.range[0]);
  }

  jumpTo(range: Range): void {
    cancelAnimationFrame(this.glide);
    this.range = range;
    this.onMove();
  }

  glideTo(target: Range): void {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) {
      this.jumpTo(target);
      return;
    }
    const [[from, to], began] = [this.range, performance.now()];
    const ratio = (target[1] - target[0]) / (to - from);
    const step = () => {
      const eased = 1 - (1 - Math.min((performance.now() - began) / GLIDE_MS, 1)) ** 3;
      // The width changes by equal factors, so that a deep zoom is not all over in its last frame.
      const part = Math.abs(ratio - 1) < 1e-6 ? eased : (ratio ** eased - 1) / (ratio - 1);
      this.jumpTo(
        eased < 1 ? [from + (target[0] - from) * part, to + (target[1] - to) * part] : target,
      );
      if (eased < 1) this.glide = requestAnimationFrame(step);
    };
    step();
  }
}
