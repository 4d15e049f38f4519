// The first row of each analysis, as a sentence that leads to its view.
import {
  amountOf,
  directionOf,
  type FunctionComparison,
  type TransactionComparison,
} from "../data/comparison";
import { measureOf } from "../data/measure";
import type { Balance } from "../data/parallel";
import { loadIfPresent } from "../data/parts";
import { segmentName, type Transactions } from "../data/transactions";
import type { Explanation, Overview } from "../data/types";
import { linkTo } from "../route";
import { type Child, h } from "../ui/dom";
import { growth, plural, share, time } from "../ui/format";
import { firstCause } from "./explanation";
import { functionLink } from "./links";

export interface Finding {
  topic: string;
  headline: Child;
  detail: string;
  href: string | undefined;
}

const symbol = (name: string) => h("code", name);

function hottest(overview: Overview): Finding | undefined {
  const [row, measure] = [overview.busiest, measureOf(overview.measure)];
  if (!row) return undefined;
  const where = measure.name === "time" && row.off_cpu_ns !== null ? " on the CPU" : "";
  const calls = row.calls === null ? "" : `, over ${plural(row.calls, "call")}`;
  // A bound that allows for waits may exceed the part that ran, and is not about that part.
  const error = measure.error(row, "self");
  const self = measure.show(measure.value(row, "self"));
  const ran = measure.show(row.on_cpu);
  const amount = `${ran === self ? "" : `${ran} on the CPU, of `}${self} ${error} ${measure.unit}`;
  const doubt = row.overhead_dominates ? " Over half of what was measured may be overhead." : "";
  return {
    topic: "Hottest",
    headline: [
      symbol(row.name),
      ` has ${share(row.on_cpu, row.all_on_cpu)} of the ${measure.name}${where}`,
    ],
    detail: `${amount} in its own code${calls}.${doubt}`,
    href: functionLink(row.id),
  };
}

function worstTail({ tails: [row] }: Overview, explanations: Explanation[]): Finding | undefined {
  return (
    row && {
      topic: "Worst tail",
      headline: [
        symbol(row.name),
        ` took up to ${time(row.max_ns)}, against a median of ${time(row.p50_ns)}`,
      ],
      detail:
        firstCause(explanations.find(({ function_id }) => function_id === row.id)) ??
        `Its p99 is ${time(row.p99_ns)}.`,
      href: functionLink(row.id),
    }
  );
}

async function transactions(explanations: Explanation[]): Promise<Finding | undefined> {
  const kind = (await loadIfPresent<Transactions>("transactions"))?.transactions[0];
  if (!kind?.count) return undefined;
  const cause = firstCause(
    explanations.find(({ name, function_id }) => name === kind.name && function_id === null),
  );
  return {
    topic: "Transactions",
    headline: [symbol(kind.name), ` takes ${time(kind.p50_ns)}, and ${time(kind.p99_ns)} at p99`],
    detail: `${plural(kind.count, "transaction")}, the slowest of ${time(kind.max_ns)}. ${cause ?? ""}`,
    href: linkTo("transactions"),
  };
}

async function change(): Promise<Finding | undefined> {
  const comparison = await loadIfPresent<FunctionComparison>("diff-functions");
  if (!comparison) return undefined;
  const kinds =
    (await loadIfPresent<TransactionComparison>("diff-transactions"))?.transactions ?? [];
  const changes = [
    ...kinds
      .flatMap((kind) => [
        kind,
        ...kind.segments.map((it) => ({ ...it, name: segmentName(kind.name, it) })),
      ])
      .map(({ name, p50 }) => ({ name, change: p50, verdict: p50.change })),
    ...comparison.functions.map(({ name, self, change }) => ({
      name,
      change: self,
      verdict: change,
    })),
  ].filter(({ verdict }) => verdict !== "same" && verdict !== "unmatched");
  const [first] = changes;
  return {
    topic: "Against the baseline",
    headline: first
      ? [
          symbol(first.name),
          `: ${first.verdict} `,
          directionOf(first.verdict) !== 0 &&
            growth(amountOf(first.change, "old"), amountOf(first.change, "new")),
        ]
      : "Nothing changed beyond the noise",
    detail: `${first ? `${plural(changes.length, "real change")}, against` : "Compared with"} ${comparison.old.path}.`,
    href: linkTo("compare"),
  };
}

async function parallel(): Promise<Finding | undefined> {
  const balance = await loadIfPresent<Balance>("parallel");
  const late = balance?.late_senders[0];
  return (
    balance && {
      topic: "Parallel",
      headline: `${share(balance.parallel_efficiency, 1)} of the time is computation, with a load balance of ${share(balance.load_balance, 1)}`,
      detail: late ? `${late.name} kept the others waiting for ${time(late.caused_ns)}.` : "",
      href: linkTo("parallel"),
    }
  );
}

export async function findingsOf(
  overview: Overview,
  explanations: Explanation[],
): Promise<Finding[]> {
  const all = [
    await change(),
    await parallel(),
    await transactions(explanations),
    hottest(overview),
    worstTail(overview, explanations),
  ];
  return all.filter((finding) => finding !== undefined);
}
