// The routes, segments and counters of one kind of transaction.
import {
  type Kind,
  pointName,
  type Route,
  type Segment,
  segmentName,
  type Spread,
} from "../data/transactions";
import { linkWith } from "../route";
import { card, remark } from "../ui/blocks";
import { type Child, h } from "../ui/dom";
import { bound, count, mean, share, size, time } from "../ui/format";
import { type Column, table } from "../ui/table";
import { shareColumn, timeColumn } from "./function_columns";

const isMostlyOverhead = ({ overhead_ns, total_ns, error_ns }: Spread) =>
  error_ns !== null && overhead_ns > total_ns;

function nameOf<Row extends Spread>(title: string, name: (row: Row) => string): Column<Row> {
  const mark = () => h("abbr.mark", { title: "mostly tracing overhead" }, "~");
  return {
    title,
    kind: "name",
    cell: (row) => [
      h("span.symbol.wrapping", { title: name(row) }, name(row)),
      isMostlyOverhead(row) && mark(),
    ],
  };
}

const SPREAD_COLUMNS: Column<Spread>[] = [
  { title: "Count", rank: "secondary", cell: (row) => count(row.count) },
  timeColumn("p50", "p50_ns"),
  timeColumn("p99", "p99_ns", "secondary"),
  timeColumn("p99.9", "p999_ns", "minor"),
  timeColumn("Max", "max_ns", "secondary"),
  {
    title: "Error",
    about: "Of the mean",
    rank: "minor",
    cell: (row) => (row.error_ns ? h("span.hint", bound(Math.ceil(row.error_ns / row.count))) : ""),
  },
  {
    title: "Off CPU",
    about: "Of the time as measured, with the overhead",
    rank: "minor",
    cell: (row) =>
      share(row.off_cpu_ns, row.total_ns + (row.error_ns === null ? 0 : row.overhead_ns)),
  },
];

export function routeName(kind: string, { pooled, segments }: Route): string {
  if (pooled) return "Other routes";
  const points = segments.flatMap(({ from, to }, i) =>
    from === segments[i - 1]?.to ? [to] : [from, to],
  );
  return points.map((point) => pointName(kind, point)).join(" → ");
}

export function routesCard(kind: Kind, chosen: Route | undefined): Child {
  return card(
    { title: "Routes", about: "Choose one to see only its segments and durations." },
    table<Route>([kind, ...kind.routes], {
      columns: [
        nameOf("Route", (row) => (row === kind ? "All routes" : routeName(kind.name, row))),
        shareColumn((row) => row.total_ns, kind.total_ns),
        ...SPREAD_COLUMNS,
      ],
      link: (row) =>
        linkWith({ route: row === kind ? null : kind.routes.indexOf(row), segment: null }),
      isWide: true,
      isCurrent: (row) => row === (chosen ?? kind),
    }),
  );
}

const labelOf = (kind: string, row: Route | Segment) =>
  "from" in row ? segmentName(kind, row) : "End to end";

export function segmentsCard(kind: string, route: Route, chosen: Segment | undefined): Child {
  const rows = [...route.segments, route];
  return card(
    { title: "Segments", about: "Choose one to see its durations below." },
    table(rows, {
      columns: [
        nameOf("Segment", (row) => labelOf(kind, row)),
        shareColumn((row) => row.total_ns, route.total_ns),
        ...SPREAD_COLUMNS,
      ],
      link: (row) => linkWith({ segment: "from" in row ? segmentName(kind, row) : null }),
      isWide: true,
      isCurrent: (row) => row === (chosen ?? route),
    }),
    rows.some(isMostlyOverhead) && remark(h("span.mark", "~"), " mostly tracing overhead"),
  );
}

function counterColumns(route: Route): Column<Spread>[] {
  const metrics = Object.keys(route.metrics).map((key): Column<Spread> => ({
    title: key === "ipc" ? "IPC" : key.replaceAll("_", " "),
    cell: ({ metrics: { [key]: value = null } }) =>
      key === "ipc" || value === null ? mean(value) : share(value, 1),
  }));
  const counters = route.counters.map(({ name }, i): Column<Spread> => ({
    title: name,
    cell({ counters: { [i]: counter } }) {
      const value = counter?.known ? (counter.total ?? 0) / counter.known : null;
      return name.endsWith("-clock") && value !== null ? time(value) : mean(value);
    },
  }));
  const heap: Column<Spread>[] = [
    { title: "allocations", cell: (row) => mean((row.allocations ?? 0) / row.count) },
    { title: "frees", cell: (row) => mean((row.frees ?? 0) / row.count) },
    { title: "bytes", cell: (row) => size((row.allocated_bytes ?? 0) / row.count) },
  ];
  return [
    ...metrics,
    ...counters.filter(({ title }) => !title.startsWith("topdown-")),
    ...(route.allocations === null ? [] : heap),
  ];
}

export function countersCard(kind: string, route: Route): Child {
  const columns = counterColumns(route);
  const name: Column<Route | Segment> = {
    title: "Segment",
    kind: "name",
    cell: (row) => h("span.symbol", labelOf(kind, row)),
  };
  return (
    columns.length > 0 &&
    card(
      { title: "Counters", about: "On average, in each transaction that passed." },
      table([...route.segments, route], { columns: [name, ...columns], isWide: true }),
    )
  );
}
