// uPlot, in the page's style, with its tooltip and logarithmic axes.
import uPlot from "uplot";

import { token } from "../theme";
import { legend } from "../ui/blocks";
import { h, onResize } from "../ui/dom";
import { hideTip, showTip, type Tip } from "../ui/tooltip";

/** Its range and ticks are in plotted units, which for a logarithmic axis are powers of ten. */
export interface Axis {
  range: [number, number];
  label: (value: number, step: number) => string;
  ticks?: number[];
}

export interface Series {
  label: string;
  colour: string;
  values: (number | null)[];
  shape: "area" | "line" | "dots";
  dashed?: boolean;
}

export interface PlotOptions {
  label: string;
  signal: AbortSignal;
  x: Axis;
  y: Axis;
  xs: number[];
  series: Series[];
  describe: (index: number) => Tip | undefined;
  onPick?: (index: number) => void;
}

const HEIGHT = 220;

/** For values from `least` to `most`, both above 0, that are plotted as their logarithms. */
export function logAxis(least: number, most: number, show: (value: number) => string): Axis {
  const [low, high] = [Math.log10(least), Math.log10(most)];
  const margin = Math.max((high - low) / 25, 0.08);
  const factors = high - low < 0.6 ? [1, 1.5, 2, 3, 4, 5, 7] : high - low < 2 ? [1, 2, 5] : [1];
  const ticks = [];
  for (let power = Math.floor(low - margin); power <= high + margin; power++)
    ticks.push(...factors.map((factor) => power + Math.log10(factor)));
  return { range: [low - margin, high + margin], ticks, label: (value) => show(10 ** value) };
}

function axisOf({ range, label, ticks }: Axis, isX: boolean): uPlot.Axis {
  const inRange = ticks?.filter((tick) => tick >= range[0] && tick <= range[1]);
  const thinned = (plot: uPlot) => {
    const stride = isX ? Math.ceil(((inRange?.length ?? 0) * 64) / plot.width) : 1;
    return inRange?.filter((_, i) => i % stride === 0) ?? [];
  };
  return {
    stroke: token("faint"),
    font: `11px ${token("sans")}`,
    size: isX ? 28 : 56,
    space: isX ? 90 : 30,
    gap: 6,
    grid: { stroke: token("grid"), width: 1 },
    ticks: { show: false },
    ...(inRange && { splits: thinned }),
    values: (_plot, values, _index, _space, step) => values.map((value) => label(value, step)),
  };
}

function seriesOf({ colour, shape, dashed, values }: Series, floor: number): uPlot.Series {
  // A value between two gaps has no line to show it.
  const alone = values.flatMap((value, i) =>
    value !== null && (values[i - 1] ?? values[i + 1] ?? null) === null ? [i] : [],
  );
  return {
    stroke: colour,
    width: shape === "line" ? 2 : 1.25,
    dash: dashed ? [5, 4] : [],
    points: {
      show: shape === "dots",
      filter: shape === "line" ? alone : null,
      size: 4,
      fill: colour,
    },
    ...(shape === "dots" && { paths: () => null }),
    ...(shape === "area" && {
      paths: uPlot.paths.stepped?.({ align: 1 }),
      fill: `${colour}38`,
      fillTo: floor,
    }),
  };
}

export function plot({
  label,
  signal,
  x,
  y,
  xs,
  series,
  describe,
  onPick,
}: PlotOptions): HTMLElement {
  const element = h("div.plot", { role: "img", "aria-label": label });
  const onCursor = ({ cursor, over }: uPlot) => {
    const { left, top } = over.getBoundingClientRect();
    if (typeof cursor.idx !== "number") hideTip();
    else showTip(describe(cursor.idx), left + (cursor.left ?? 0), top + (cursor.top ?? 0));
  };
  const options = (): uPlot.Options => ({
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: { x: { time: false, range: x.range }, y: { range: y.range } },
    axes: [axisOf(x, true), axisOf(y, false)],
    series: [{}, ...series.map((one) => seriesOf(one, y.range[0]))],
    hooks: { setCursor: [onCursor] },
  });
  let chart: uPlot | undefined;
  onResize(element, signal, () => {
    chart ??= new uPlot(options(), [xs, ...series.map(({ values }) => values)], element);
    chart.setSize({ width: element.clientWidth, height: HEIGHT });
  });
  element.onclick = () => {
    if (typeof chart?.cursor.idx === "number") onPick?.(chart.cursor.idx);
  };
  signal.addEventListener("abort", () => chart?.destroy());
  const key = series.length > 1 && legend(series.map(({ label, colour }) => [label, colour]));
  return h("div", element, key);
}
