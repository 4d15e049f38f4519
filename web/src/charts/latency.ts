// The latency of one kind of transaction over the run.
import type { KindDetails } from "../data/transactions";
import { token } from "../theme";
import { count, moment, roundTime, time } from "../ui/format";
import { logAxis, plot } from "./plot";

const SERIES = [
  { key: "max_ns", label: "Slowest", colour: "series-3", shape: "dots" },
  { key: "p99_ns", label: "p99", colour: "series-2", shape: "line" },
  { key: "p50_ns", label: "Median", colour: "series-1", shape: "line" },
] as const;

export function latencyOverTime(
  { periods: all, period_ns }: KindDetails,
  signal: AbortSignal,
  onPick: (from: number, to: number) => void,
): HTMLElement {
  // Start-up and shutdown, in which none ended, would take much of the room.
  const busy = all.flatMap(({ count }, i) => (count ? [i] : []));
  const periods = all.slice(Math.max((busy[0] ?? 0) - 1, 0), (busy.at(-1) ?? all.length) + 2);
  const xs = periods.map(({ start_ns }) => start_ns + period_ns / 2);
  const [first, last] = [(xs[0] ?? 0) - period_ns / 2, (xs.at(-1) ?? 0) + period_ns / 2];
  const extremes = periods.flatMap(({ p50_ns, max_ns }) =>
    p50_ns === null ? [] : [p50_ns || 1, max_ns || 1],
  );
  return plot({
    label: "Latency over time",
    signal,
    xs,
    x: { range: [first, last], label: (ns, step) => moment(ns, step, last) },
    y: logAxis(Math.min(...extremes), Math.max(...extremes), roundTime),
    series: SERIES.map(({ key, label, colour, shape }) => ({
      label,
      shape,
      colour: token(colour),
      values: periods.map((period) => (period[key] === null ? null : Math.log10(period[key] || 1))),
    })),
    describe(index) {
      const period = periods[index];
      return (
        period && {
          title: `From ${moment(period.start_ns, period_ns, last)}`,
          rows: [
            ["Ended", count(period.count)],
            ...SERIES.map(({ key, label }): [string, string] => [label, time(period[key])]),
          ],
        }
      );
    },
    onPick(index) {
      const from = periods[index]?.start_ns ?? 0;
      onPick(from, from + period_ns);
    },
  });
}
