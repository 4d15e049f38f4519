// This run against a baseline: a differential flame graph, and what changed beyond the noise.
import { type Frame, layOut } from "../charts/flame_layout";
import {
  amountOf,
  type Change,
  directionOf,
  type FunctionComparison,
  type Pair,
  type PathComparison,
  type Shifts,
  type TransactionComparison,
} from "../data/comparison";
import { load, loadIfPresent } from "../data/parts";
import { segmentName } from "../data/transactions";
import type { FunctionRow } from "../data/types";
import { linkTo } from "../route";
import { token } from "../theme";
import { card, legend, remark, stat, stats, withNotices } from "../ui/blocks";
import { switcher } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { bound, count, growth, signed, time } from "../ui/format";
import { type Column, table } from "../ui/table";
import type { Tip } from "../ui/tooltip";
import { flamePanel } from "./flame_panel";
import { functionLink } from "./links";
import type { Context, View } from "./view";

type Show = (amount: number | null) => string;

const directionOfCalls = (change: string) =>
  Number(change === "more calls") - Number(change === "fewer calls");

/** A function that came or went is always listed as changed, however little it costs. */
const directionOfCost = ({ change, self, old, new: now }: Pair) =>
  (old && now) || Math.abs(amountOf(self, "delta") ?? 0) > (self.noise_ns ?? 0)
    ? directionOf(change)
    : 0;

const growthOf = (change: Change) => growth(amountOf(change, "old"), amountOf(change, "new"));

const verdictColumn: Column<{ change: string }> = {
  title: "Change",
  kind: "text",
  cell({ change }) {
    const direction = directionOf(change);
    return h(
      `span.badge.${["better", "", "worse"][direction + 1] ?? ""}`,
      `${["▼ ", "", "▲ "][direction + 1] ?? ""}${change}`,
    );
  },
};

function changeColumns<Row>(
  label: string,
  changeOf: (row: Row) => Change,
  show: Show,
): Column<Row>[] {
  const noise = ({ noise_ns }: Change) => (noise_ns ? bound(noise_ns) : "");
  return [
    {
      title: `Old ${label}`,
      rank: "secondary",
      cell: (row) => show(amountOf(changeOf(row), "old")),
    },
    {
      title: `New ${label}`,
      rank: "secondary",
      cell: (row) => show(amountOf(changeOf(row), "new")),
    },
    { title: "Growth", cell: (row) => growthOf(changeOf(row)) },
    {
      title: "Noise",
      about: "What the difference had to exceed",
      rank: "minor",
      cell: (row) => h("span.hint", noise(changeOf(row))),
    },
  ];
}

function describe({ node, name, weight }: Frame<Pair>, show: Show): Tip {
  if (!node) return { title: name, rows: [["Total", show(weight)]] };
  const rows = (label: string, change: Change): Tip["rows"] => [
    [label, `${show(amountOf(change, "old"))} → ${show(amountOf(change, "new"))}`],
    [
      "",
      `${change.change} ${growthOf(change)}${change.noise_ns ? `, noise ${bound(change.noise_ns)}` : ""}`,
    ],
  ];
  const calls = `${count(node.old?.calls ?? 0)} → ${count(node.new?.calls ?? 0)}`;
  return {
    title: name,
    rows: [
      ...rows("Total", node.total),
      ...rows("Self", node.self),
      (node.new ?? node.old)?.calls !== null && ["Calls", calls],
    ],
  };
}

function differentialFlame(
  { params, signal }: Context,
  { paths }: PathComparison,
  show: Show,
  linkOf: (pair: Pair) => string | undefined,
): Child {
  const side = params.get("widths") === "old" ? "old" : "new";
  const places = new Map(paths.map(({ id }, i) => [id, i]));
  const frames = layOut(paths, {
    parentOf: ({ parent }) => places.get(parent ?? -1),
    weightOf: (pair) => amountOf(pair.total, side) ?? 0,
  });
  const [worse, worseInside, same, betterInside, better] = [
    "worse",
    "worse-inside",
    "frame-muted",
    "better-inside",
    "better",
  ].map(token) as [string, string, string, string, string];
  const colourOf = ({ self, total }: Pair) =>
    [better, undefined, worse][directionOf(self.change) + 1] ??
    [betterInside, same, worseInside][
      (directionOf(total.change) || directionOfCalls(total.change)) + 1
    ] ??
    same;
  return (
    frames[0].weight + paths.length > 0 &&
    card(
      { title: "Differential flame graph" },
      flamePanel(
        { frames, params, signal, colourOf, linkOf, describe: (frame) => describe(frame, show) },
        show,
        switcher(
          "widths",
          [
            ["", "Widths of this run"],
            ["old", "Of the baseline"],
          ],
          side === "old" ? "old" : "",
          { zoom: null },
        ),
      ),
      legend([
        ["Worse in its own code", worse],
        ["Worse callees, or more calls", worseInside],
        ["Within the noise", same],
        ["Better callees, or fewer calls", betterInside],
        ["Better in its own code", better],
      ]),
    )
  );
}

function transactionChanges(comparison: TransactionComparison | undefined): Child {
  type Row = Shifts & { kind: string; segment?: string };
  const rows = comparison?.transactions.flatMap((kind): Row[] => [
    { ...kind, kind: kind.name },
    ...kind.segments.map((segment) => ({
      ...segment,
      kind: kind.name,
      segment: segmentName(kind.name, segment),
    })),
  ]);
  return (
    rows &&
    card(
      { title: "Transactions", about: "A row opens both runs' distributions, one over the other." },
      table(rows, {
        columns: [
          {
            title: "Kind and segment",
            kind: "name",
            cell: ({ kind, segment }) => h("span.symbol", segment ? `\u2003${segment}` : kind),
          },
          verdictColumn,
          ...changeColumns<Row>("p50", ({ p50 }) => p50, time),
          ...changeColumns<Row>("p99", ({ p99 }) => p99, time).map((column): Column<Row> => ({
            ...column,
            rank: "minor",
          })),
        ],
        link: ({ kind, segment }) => linkTo("transactions", { kind, segment }),
        pageSize: 25,
      }),
    )
  );
}

export const compareView: View = async (context) => {
  const comparison = await load<FunctionComparison>("diff-functions");
  const transactions = await loadIfPresent<TransactionComparison>("diff-transactions");
  const rows = (await loadIfPresent<{ functions: FunctionRow[] }>("functions"))?.functions ?? [];
  // A pair is named without the suffixes of clones. The table has the largest of them first.
  const ids = new Map(
    [...rows]
      .reverse()
      .map(({ name, id }) => [
        name.replace(/( \[clone .*|\.(isra|constprop|part|llvm|lto_priv)\..*)$/, ""),
        id,
      ]),
  );
  const linkOf = (pair: Pair) => functionLink((pair.new && ids.get(pair.name)) ?? null);
  const show = "compared_ns" in comparison.new ? time : count;
  const [old, now] = [amountOf(comparison.old, "compared"), amountOf(comparison.new, "compared")];
  const tally = (direction: number) =>
    count(comparison.functions.filter((pair) => directionOfCost(pair) === direction).length);
  const changes = table(comparison.functions, {
    columns: [
      {
        title: "Function",
        kind: "name",
        cell: ({ name }) => h("span.symbol", { title: name }, name),
      },
      verdictColumn,
      ...changeColumns<Pair>("self", ({ self }) => self, show),
      {
        title: "Calls",
        rank: "minor",
        cell: ({ new: side, delta_calls }) => [
          count(side?.calls),
          !!delta_calls && h("span.hint", ` ${signed(delta_calls, count)}`),
        ],
      },
    ],
    link: linkOf,
    pageSize: 15,
  });
  const own = [
    ...comparison.notices.filter(({ kind }) => kind !== "transactions"),
    ...(transactions?.notices ?? []),
  ];
  return withNotices(
    [...new Map(own.map((notice) => [notice.message, notice])).values()],
    context.overview.notices,
    !!(old || now) &&
      stats(
        stat("Baseline", show(old), comparison.old.path),
        stat("This run", show(now), comparison.new.path),
        stat("Difference", growth(old, now) || "–", "noise included"),
        stat("Worse", tally(1), "functions, beyond the noise"),
        stat("Better", tally(-1), "functions, beyond the noise"),
        stat(
          "Calls changed",
          count(
            comparison.functions.filter((pair) => pair.significant && !directionOfCost(pair))
              .length,
          ),
          "in other functions",
        ),
      ),
    transactionChanges(transactions),
    !!(old || now) &&
      differentialFlame(context, await load<PathComparison>("diff-paths"), show, linkOf),
    card(
      {
        title: "Functions",
        about: "Real changes first. A row opens both runs' distributions, one over the other.",
      },
      changes,
      show === time && remark("Times leave out preemption."),
    ),
  );
};
