// One function: its figures and durations, why its slow calls were slow, its callers and callees.
import { distribution } from "../charts/distribution";
import { loadDetails, loadFindings } from "../data/details";
import { type Measure, measureOf, type Part } from "../data/measure";
import type { Edge, FunctionRow } from "../data/types";
import { linkTo, linkWith } from "../route";
import { card, columns, message, remark, stat, stats } from "../ui/blocks";
import { type Child, h } from "../ui/dom";
import { count, plural, time } from "../ui/format";
import { sentence } from "../ui/sentences";
import { table } from "../ui/table";
import { explanationCard, loadExplanations } from "./explanation";
import {
  amountColumn,
  callsColumn,
  distinctNameColumn,
  marksLegend,
  shareColumn,
} from "./function_columns";
import type { Context } from "./view";

function figures(row: FunctionRow, old: FunctionRow | undefined, measure: Measure): Child {
  const was = (text: string | undefined) => old && `was ${text ?? ""}`;
  const amount = (label: string, part: Part) =>
    row.timed &&
    stat(label, measure.show(measure.value(row, part)), [
      [measure.error(row, part), was(old && measure.show(measure.value(old, part)))]
        .filter(Boolean)
        .join(" · "),
    ]);
  const duration = (label: string, key: "p50_ns" | "p99_ns" | "max_ns" | "off_cpu_ns") =>
    measure.name !== "instructions" &&
    row[key] !== null &&
    stat(label, time(row[key]), was(old && time(old[key])));
  return stats(
    row.calls !== null &&
      stat(row.probe ? "Hits" : "Calls", count(row.calls), was(count(old?.calls))),
    row.iterations !== undefined && stat("Iterations", count(row.iterations)),
    amount("Self", "self"),
    amount("Total", "total"),
    duration("p50", "p50_ns"),
    duration("p99", "p99_ns"),
    duration("Max", "max_ns"),
    duration("Off CPU", "off_cpu_ns"),
  );
}

function edges(
  title: string,
  rows: Edge[],
  all: number,
  of: FunctionRow,
  measure: Measure,
  whenEmpty: string,
): Child {
  const weightOf = (row: Edge | FunctionRow) =>
    of.timed ? measure.value(row, "total") : row.calls;
  return card(
    { title, about: all > rows.length && `The ${count(rows.length)} largest of ${count(all)}.` },
    table(rows, {
      columns: [
        distinctNameColumn(rows),
        shareColumn<Edge>(weightOf, weightOf(of) ?? 0),
        amountColumn(measure, "total", "secondary"),
        of.calls !== null && callsColumn("secondary"),
      ],
      link: ({ function_id }) => (function_id === null ? undefined : linkWith({ id: function_id })),
      pageSize: 10,
      whenEmpty,
    }),
    marksLegend(rows),
  );
}

/** `explain` goes by name. */
function withNamesakes(explained: HTMLElement, row: FunctionRow, rows: FunctionRow[]): HTMLElement {
  const namesakes = rows.filter(({ name, timed }) => timed && name === row.name).length;
  if (namesakes > 1)
    explained.append(remark(`This is of all ${count(namesakes)} functions of that name.`));
  return explained;
}

export async function functionDetails(
  { overview, signal }: Context,
  rows: FunctionRow[],
  id: number,
): Promise<Child[]> {
  const index = rows.findIndex((row) => row.id === id);
  const row = rows[index];
  const back = h("a.back", { href: linkWith({ id: null }) }, "← All functions");
  if (!row)
    return [back, message("That function is not in the page", "The notes below say which are.")];

  const details = await loadDetails(rows, index);
  const explanation =
    (await loadFindings(index)) ??
    (await loadExplanations()).find(({ function_id }) => function_id === id);
  const measure = measureOf(overview.measure);
  const hasDurations = measure.name === "time" && row.max_ns !== null && (row.calls ?? 0) > 1;
  const file = details?.file ?? row.source;
  const place = [row.module, file && `${file}${row.line ? `:${row.line}` : ""}`];
  const flame =
    overview.tabs.includes("flame") &&
    row.timed &&
    h("a.action", { href: linkTo("flame", { q: row.name }) }, "Find in the flame graph");
  return [
    back,
    h(
      "div.title",
      h("h1.symbol", details?.typed_name ?? row.name),
      h("p.about", place.filter(Boolean).join(" · "), " ", flame),
    ),
    figures(row, details?.baseline, measure),
    marksLegend([row]),
    details &&
      hasDurations &&
      distribution("calls", signal, { ...details, max_ns: row.max_ns }, details.baseline),
    explanation && withNamesakes(explanationCard(overview, row.name, explanation), row, rows),
    !row.timed &&
      !row.probe &&
      row.calls !== null &&
      remark(
        sentence(
          "It was counted and not timed, so it has no durations to explain; 'nanospan record -f NAME' times it.",
        ),
      ),
    details
      ? columns(
          edges(
            "Called by",
            details.callers,
            details.caller_count,
            row,
            measure,
            "No caller is known.",
          ),
          edges(
            "Calls to",
            details.callees,
            details.callee_count,
            row,
            measure,
            "It called no traced function.",
          ),
        )
      : remark(
          "The page has no room for this function's callers, callees and durations; 'nanospan report -f' shows them.",
        ),
    !!details?.folded_calls &&
      remark(
        `Callers and callees are incomplete: rare paths that were folded have ${plural(details.folded_calls, "call")} of it.`,
      ),
    !explanation &&
      hasDurations &&
      overview.tabs.includes("timeline") &&
      explanationCard(overview, row.name, undefined),
  ];
}
