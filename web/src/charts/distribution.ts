// A histogram of durations and its percentile curve, of one run or over a baseline.
import type { Bin } from "../data/types";
import { token } from "../theme";
import { card, columns } from "../ui/blocks";
import { count, roundTime, share, time } from "../ui/format";
import { logAxis, plot } from "./plot";

export interface Durations {
  histogram: Bin[];
  max_ns: number | null;
}

interface Run extends Durations {
  label: string;
  colour: string;
  total: number;
}

const BARS = 64;
const CURVE_POINTS = 160;

const countOf = (bin: Bin) => ("calls" in bin ? bin.calls : bin.count);

/** Where a bin is plotted. A logarithmic axis has no room for 0. */
const middleOf = (bin: Bin, { max_ns }: Durations) =>
  Math.max(Math.min((bin.from_ns + bin.to_ns) / 2, max_ns ?? Infinity), 1);

function extentOf(runs: Run[]): [number, number] {
  const middles = runs.flatMap((run) => run.histogram.map((bin) => middleOf(bin, run)));
  return [Math.min(...middles), Math.max(...middles)];
}

function histogram(runs: Run[], noun: string, signal: AbortSignal): HTMLElement {
  const [least, most] = extentOf(runs);
  // No bar is narrower than the histogram's own bins, which are up to 3.2% wide.
  const step = Math.max(Math.log10(most / least) / (BARS - 1), 0.028);
  const barOf = (ns: number) => Math.round(Math.log10(ns / least) / step) + 1;
  const xs = Array.from(
    { length: barOf(most) + 2 },
    (_, i) => Math.log10(least) + (i - 1.5) * step,
  );
  const counts = runs.map((run) => {
    const bars = xs.map(() => 0);
    for (const bin of run.histogram) {
      const bar = barOf(middleOf(bin, run));
      bars[bar] = (bars[bar] ?? 0) + countOf(bin);
    }
    return bars;
  });
  // Runs of different lengths are compared by their shares.
  const wholeOf = (run: Run) => (runs.length > 1 ? run.total : 1);
  const tallest = Math.max(...runs.map((run, i) => Math.max(...(counts[i] ?? [])) / wholeOf(run)));
  const y = logAxis(0.6 / Math.max(...runs.map(wholeOf)), tallest, (value) =>
    runs.length > 1
      ? `${Number((100 * value).toPrecision(1))}%`
      : value < 0.99 || Math.abs(value - Math.round(value)) > 0.01
        ? ""
        : compact(value),
  );
  return plot({
    label: `Histogram of the durations of ${noun}`,
    signal,
    xs,
    x: logAxis(least / 10 ** step, most * 10 ** step, roundTime),
    y,
    series: runs.map((run, i) => ({
      ...run,
      shape: "area",
      values: counts[i]?.map((bar) => (bar ? Math.log10(bar / wholeOf(run)) : y.range[0])) ?? [],
    })),
    describe: (index) => ({
      title: `About ${time(10 ** (xs[index] ?? 0))} to ${time(10 ** ((xs[index] ?? 0) + step))}`,
      rows: runs.map(({ label, total }, i) => {
        const bar = counts[i]?.[index] ?? 0;
        return [label, `${count(bar)} (${share(bar, total)})`];
      }),
    }),
  });
}

const compact = (value: number) => value.toLocaleString("en-US", { notation: "compact" });

/** The duration that all but one in 10^`nines` stay within. */
function durationAt(run: Run, nines: number): number {
  let rank = Math.max(Math.ceil(run.total * (1 - 10 ** -nines)), 1);
  const bin = run.histogram.find((it) => (rank -= countOf(it)) <= 0) ?? run.histogram.at(-1);
  return bin ? middleOf(bin, run) : 1;
}

const percentileName = (nines: number) =>
  `p${Number((100 - 10 ** (2 - nines)).toFixed(Math.max(Math.ceil(nines) - 1, 0)))}`;

function percentiles(runs: Run[], noun: string, signal: AbortSignal): HTMLElement {
  const last = Math.log10(Math.max(...runs.map(({ total }) => total))) + 0.3;
  const xs = Array.from({ length: CURVE_POINTS + 1 }, (_, i) => (last * i) / CURVE_POINTS);
  const ticks = Array.from({ length: Math.floor(last) + 1 }, (_, nines) => nines || Math.log10(2));
  return plot({
    label: `Percentiles of the durations of ${noun}`,
    signal,
    xs,
    x: { range: [0, last], ticks, label: percentileName },
    y: logAxis(...extentOf(runs), roundTime),
    series: runs.map((run) => ({
      ...run,
      shape: "line",
      dashed: run !== runs.at(-1),
      values: xs.map((nines) => Math.log10(durationAt(run, nines))),
    })),
    describe: (index) => ({
      title: percentileName(xs[index] ?? 0),
      rows: runs.map((run) => [run.label, `about ${time(durationAt(run, xs[index] ?? 0))}`]),
    }),
  });
}

/** Two cards, or nothing if there are no durations. `noun` is plural. */
export function distribution(
  noun: string,
  signal: AbortSignal,
  now: Durations,
  old?: Durations,
): HTMLElement | false {
  const runOf = (run: Durations | undefined, label: string, colour: string): Run[] =>
    run?.histogram.length
      ? [
          {
            ...run,
            label,
            colour: token(colour),
            total: run.histogram.reduce((sum, bin) => sum + countOf(bin), 0),
          },
        ]
      : [];
  const runs = [
    ...runOf(old, "Baseline", "series-2"),
    ...runOf(now, old ? "This run" : "Here", "series-1"),
  ];
  return (
    runs.length > 0 &&
    columns(
      card(
        {
          title: "Histogram",
          about: `Durations of ${noun}. Both axes are logarithmic, so one slow one shows.`,
        },
        histogram(runs, noun, signal),
      ),
      card(
        { title: "Percentiles", about: "Each step to the right is ten times as rare." },
        percentiles(runs, noun, signal),
      ),
    )
  );
}
