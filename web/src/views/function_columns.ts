// How a function's figures appear in any table, with the marks that `report` gives them.
import type { Measure, Part } from "../data/measure";
import type { Figures } from "../data/types";
import { bar, remark } from "../ui/blocks";
import { type Child, h } from "../ui/dom";
import { count, share, time } from "../ui/format";
import type { Column } from "../ui/table";

const MARKS: [symbol: string, meaning: string, applies: (row: Figures) => boolean | undefined][] = [
  ["~", "may be mostly overhead", (row) => row.timed && row.overhead_dominates],
  ["*", "self includes counted leaves", (row) => row.self_includes_leaves],
  ["–", "counted, not timed", (row) => !row.timed && !row.probe],
  ["!", "unpatched for the budget", (row) => row.unpatched],
  ["^", "a probe", (row) => row.probe],
  ["i", "inlined", (row) => row.inlined],
  ["b", "run as bytecode", (row) => row.interpreted],
];

export function marksOf(row: Figures): Child {
  return MARKS.map(([symbol, title, applies]) => applies(row) && h("abbr.mark", { title }, symbol));
}

export function marksLegend(rows: Figures[]): Child {
  const used = MARKS.filter(([, , applies]) => rows.some(applies));
  return (
    used.length > 0 &&
    remark(used.map(([symbol, meaning]) => h("span.key", h("span.mark", symbol), ` ${meaning}`)))
  );
}

export const nameColumn = <Row extends Figures>(
  title = "Function",
  detail?: (row: Row) => Child,
): Column<Row> => ({
  title,
  kind: "name",
  cell: (row) => [h("span.symbol", { title: row.name }, row.name), marksOf(row), detail?.(row)],
  sortBy: ({ name }) => name.toLowerCase(),
});

/** As `nameColumn`, with the module of those that share their name with another of the rows. */
export const distinctNameColumn = <Row extends Figures>(rows: Row[]): Column<Row> =>
  nameColumn<Row>(
    "Function",
    (row) =>
      rows.some(({ name, module }) => name === row.name && module !== row.module) &&
      h("span.place", row.module),
  );

export const withError = (value: string, error: string): Child => [
  h("span.amount", value),
  h("span.error", error),
];

export function amountColumn(
  measure: Measure,
  part: Part,
  rank?: Column<Figures>["rank"],
): Column<Figures> {
  return {
    title: part === "self" ? "Self" : "Total",
    about:
      part === "self" ? "Less its timed callees" : "From entry to return; recursion counts once",
    rank,
    kind: measure.name === "instructions" ? undefined : "bounded",
    cell: (row) => withError(measure.show(measure.value(row, part)), measure.error(row, part)),
    sortBy: (row) => measure.value(row, part),
  };
}

/** `fullBar` is the value that fills the bar. */
export function shareColumn<Row>(
  valueOf: (row: Row) => number | null,
  whole: number,
  fullBar = whole,
): Column<Row> {
  return {
    title: "Share",
    kind: "graphic",
    cell: (row) =>
      h("span.share", bar(valueOf(row) ?? 0, fullBar), h("span", share(valueOf(row), whole))),
  };
}

export const callsColumn = (rank?: Column<Figures>["rank"]): Column<Figures> => ({
  title: "Calls",
  rank,
  cell: ({ calls }) => count(calls),
  sortBy: ({ calls }) => calls,
});

export function timeColumn<Key extends string>(
  title: string,
  key: Key,
  rank?: Column<Figures>["rank"],
): Column<Record<Key, number | null>> {
  return { title, rank, cell: (row) => time(row[key]), sortBy: (row) => row[key] };
}
