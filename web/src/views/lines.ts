// The hottest source lines, and the chosen one among its neighbours.
import { measureOf } from "../data/measure";
import { load } from "../data/parts";
import type { MeasureName, ProseLine } from "../data/types";
import { linkWith, numberParam } from "../route";
import { card, columns, prose, remark } from "../ui/blocks";
import { searchBox } from "../ui/controls";
import { type Child, h, percentOf, styled } from "../ui/dom";
import { share } from "../ui/format";
import { Table } from "../ui/table";
import { shareColumn } from "./function_columns";
import type { View } from "./view";

interface Line {
  function: string;
  module: string;
  file: string | null;
  line: number | null;
  inlined: string | null;
  self_ns?: number | null;
  self_instructions?: number;
  self_samples: number | null;
}

interface Lines {
  measure: MeasureName;
  whole: number;
  lines: Line[];
  source?: { file: string; line: number; text: string }[];
  prose?: ProseLine[];
}

const NEIGHBOURS = 14;
const KEYS = {
  time: "self_ns",
  instructions: "self_instructions",
  samples: "self_samples",
} as const;

const amountOf = ({ measure }: Lines, line: Line) => line[KEYS[measure]] ?? 0;

const placeOf = ({ file, line, module }: Line) =>
  file
    ? `${file.split("/").pop() ?? ""}:${line ?? 0}`
    : module.startsWith("[")
      ? module
      : `(${module})`;

const functionOf = ({ function: name, inlined }: Line) =>
  !inlined ? name : inlined === name ? `${name}, inlined` : `${inlined}, inlined in ${name}`;

function listing(part: Lines, chosen: Line): Child {
  const amounts = new Map<number | null, number>();
  for (const line of part.lines.filter(({ file }) => file === chosen.file))
    amounts.set(line.line, (amounts.get(line.line) ?? 0) + amountOf(part, line));
  const near = (part.source ?? [])
    .filter(
      ({ file, line }) => file === chosen.file && Math.abs(line - (chosen.line ?? 0)) <= NEIGHBOURS,
    )
    .sort((a, b) => a.line - b.line);
  const hottest = Math.max(...near.map(({ line }) => amounts.get(line) ?? 0));
  const rows = near.map(({ line, text }, i) => {
    const amount = amounts.get(line);
    return h(
      `div.${i && near[i - 1]?.line !== line - 1 ? "after-gap" : ""}`,
      { "aria-current": line === chosen.line },
      h(
        "span.heat",
        styled(h("i"), { width: percentOf(amount ?? 0, hottest) }),
        h("span", amount ? share(amount, part.whole) : ""),
      ),
      h("span.line-number", String(line)),
      h("code", text),
    );
  });
  return card(
    { title: placeOf(chosen), about: chosen.file ?? "It has no debug information." },
    rows.length > 0
      ? h("div.listing", { tabindex: 0 }, rows)
      : remark("The page has no text for this line."),
    prose(part.prose ?? []),
  );
}

export const linesView: View = async ({ params }) => {
  const part = await load<Lines>("lines");
  const { lines, whole } = part;
  const quoted = new Set<string | null>(part.source?.map(({ file }) => file));
  const chosen =
    part.source &&
    (lines[numberParam(params, "line") ?? -1] ??
      lines.find(({ file }) => quoted.has(file)) ??
      lines[0]);
  const { show } = measureOf(part.measure);
  const table = new Table<Line>({
    columns: [
      {
        title: "Line",
        kind: "name",
        cell: (line) => [
          h("span.symbol", { title: line.file ?? "" }, placeOf(line)),
          h("span.place", functionOf(line)),
        ],
      },
      shareColumn((line) => amountOf(part, line), whole, lines[0] && amountOf(part, lines[0])),
      { title: "Self", cell: (line) => show(amountOf(part, line)) },
    ],
    link: (line) => chosen && linkWith({ line: lines.indexOf(line) }),
    isCurrent: (line) => line === chosen,
    pageSize: 25,
  });
  const aside = searchBox(params, "Search files and functions", (matches) =>
    table.show(
      lines.filter(
        (line) => !matches || [line.function, line.inlined ?? "", placeOf(line)].some(matches),
      ),
    ),
  );
  const hint =
    !part.source && remark("The page holds no source text; 'nanospan html --source' includes it.");
  const panels = columns(
    card(
      { title: "Hot lines", about: `By their own ${part.measure}.`, aside },
      table.element,
      hint,
    ),
    chosen && listing(part, chosen),
  );
  panels.classList.add("with-listing");
  return [panels];
};
