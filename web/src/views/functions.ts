// Every function, in a table that can be sorted and searched. A row opens its details.
import { measureOf } from "../data/measure";
import { load } from "../data/parts";
import type { FunctionRow } from "../data/types";
import { linkWith, numberParam } from "../route";
import { searchBox, toolbar } from "../ui/controls";
import { h } from "../ui/dom";
import { count, plural } from "../ui/format";
import { Table } from "../ui/table";
import {
  amountColumn,
  callsColumn,
  marksLegend,
  nameColumn,
  shareColumn,
  timeColumn,
} from "./function_columns";
import { functionDetails } from "./function_details";
import type { View } from "./view";

export const functionsView: View = async (context) => {
  const { overview, params } = context;
  const { functions } = await load<{ functions: FunctionRow[] }>("functions");
  const id = numberParam(params, "id");
  if (id !== undefined) return functionDetails(context, functions, id);

  const measure = measureOf(overview.measure);
  const has = (key: keyof FunctionRow) => functions.some((row) => row[key]);
  const hasDurations = measure.name === "time" && has("max_ns");
  const selfOf = (row: FunctionRow) => measure.value(row, "self");
  const hasModules = functions.some(({ module }) => module !== functions[0]?.module);
  const placeOf = (row: FunctionRow) => row.source || (hasModules && row.module);
  const table = new Table<FunctionRow>({
    columns: [
      nameColumn<FunctionRow>("Function", (row) => h("span.place", placeOf(row))),
      shareColumn(
        selfOf,
        overview.whole,
        overview.hottest[0] ? (selfOf(overview.hottest[0]) ?? 0) : 0,
      ),
      amountColumn(measure, "self"),
      amountColumn(measure, "total", "secondary"),
      has("calls") && callsColumn("secondary"),
      measure.name !== "samples" &&
        has("self_samples") && {
          title: "Samples",
          about: "In its own code",
          rank: "minor",
          cell: (row) => count(row.self_samples),
          sortBy: (row) => row.self_samples ?? null,
        },
      hasDurations && timeColumn("p50", "p50_ns", "minor"),
      hasDurations && timeColumn("p99", "p99_ns", "secondary"),
      hasDurations && timeColumn("Max", "max_ns", "minor"),
      has("off_cpu_ns") && timeColumn("Off CPU", "off_cpu_ns", "minor"),
    ],
    link: (row) => linkWith({ id: row.id }),
    isWide: true,
    sorting: { params, initial: overview.whole ? "Self" : "Calls" },
  });
  const tally = h("span.hint");
  const search = searchBox(params, "Search functions, files and modules", (matches) => {
    const rows = matches
      ? functions.filter((row) => [row.name, row.source, row.module ?? ""].some(matches))
      : functions;
    const all = Math.max(overview.functions + overview.probes, functions.length);
    tally.textContent = `${rows.length < all ? `${count(rows.length)} of ` : ""}${plural(all, "function")}`;
    table.show(rows);
  });
  return [h("section.card", toolbar(tally, search), table.element, marksLegend(functions))];
};
