// The run at a glance, and where to look first.
import { measureOf } from "../data/measure";
import { load } from "../data/parts";
import type { Explanation, Overview, Skipped } from "../data/types";
import { linkTo } from "../route";
import { card, columns, message, noticeList, prose, stat, stats } from "../ui/blocks";
import { type Child, h } from "../ui/dom";
import { bound, count, plural, share, time } from "../ui/format";
import { table } from "../ui/table";
import { loadExplanations } from "./explanation";
import { findingsOf } from "./findings";
import { flamePreview } from "./flame";
import {
  amountColumn,
  distinctNameColumn,
  marksLegend,
  shareColumn,
  timeColumn,
} from "./function_columns";
import { functionLink } from "./links";
import type { View } from "./view";

function title({ command, status, signal, start_unix_ns, filter, version }: Overview): Child {
  const date =
    start_unix_ns !== null &&
    new Date(start_unix_ns / 1e6).toLocaleString("en-GB", {
      dateStyle: "medium",
      timeStyle: "short",
    });
  const ending = status !== null && (signal ? `ended by SIG${signal}` : `exit status ${status}`);
  const facts = [
    date && `Recorded ${date}`,
    ending,
    filter && `filtered by ${filter}`,
    `nanospan ${version}`,
  ];
  return h(
    "div.title",
    h("h1", command[0]?.split("/").pop() || "A trace"),
    h("p.about", facts.filter(Boolean).join(" · ")),
  );
}

function callsStat({ calls, functions, probes }: Overview): Child {
  const label = !probes ? "Calls" : functions ? "Calls and probe hits" : "Probe hits";
  const sources = [
    (functions || !probes) && plural(functions, "function"),
    probes && plural(probes, "probe"),
  ];
  return stat(label, count(calls), `of ${sources.filter(Boolean).join(" and ")}`);
}

function figures(overview: Overview): Child {
  const {
    calls,
    instructions,
    samples,
    overhead_ns,
    overhead_error_ns,
    lost_events,
    lost_samples,
  } = overview;
  const overhead = `${overhead_error_ns ? `${bound(overhead_error_ns)}, ` : ""}${overview.overhead_subtracted ? "taken out of the times" : "left in the times"}`;
  const lost = count(lost_events + (lost_samples ?? 0));
  return stats(
    stat("Duration", time(overview.duration_ns), "elapsed"),
    instructions !== undefined && stat("Instructions", count(instructions)),
    calls !== null && (calls > 0 || !samples) && callsStat(overview),
    samples !== undefined &&
      stat(
        "Samples",
        count(samples),
        calls === null && `in ${plural(overview.functions, "function")}`,
      ),
    stat("Threads", count(overview.threads)),
    overhead_ns !== null && stat("Tracing overhead", time(overhead_ns), overhead),
    !!overview.paused_ns &&
      stat("Recorder's pauses", time(overview.paused_ns), "left out of the calls' times"),
    stat(
      "Lost",
      overview.complete ? lost : "The end",
      `${overview.complete ? "" : `and ${lost} `}${lost_samples === undefined ? "events" : "events or samples"}; ${plural(overview.skipped, "function")} skipped`,
    ),
  );
}

function hottest(overview: Overview): Child {
  const { hottest: rows, whole } = overview;
  const measure = measureOf(overview.measure);
  const selfOf = (row: (typeof rows)[number]) => measure.value(row, "self");
  const aside = h("a.action", { href: linkTo("functions") }, "All functions");
  const columns = [
    distinctNameColumn(rows),
    shareColumn(selfOf, whole, Math.max(...rows.map((row) => selfOf(row) ?? 0))),
    amountColumn(measure, "self"),
    measure.name === "time" &&
      rows.some((row) => row.off_cpu_ns) && {
        title: "On CPU",
        rank: "secondary" as const,
        about: "The part of its self time in which it ran",
        cell: (row: (typeof rows)[number]) => time(row.on_cpu),
      },
  ];
  const sum = rows.reduce((total, row) => total + (selfOf(row) ?? 0), 0);
  return (
    rows.length > 0 &&
    card(
      {
        title: `Where the ${measure.name} went`,
        about: `These have ${share(sum, whole)} in their own code.`,
        aside,
      },
      table(rows, { columns, link: ({ id }) => functionLink(id) }),
      marksLegend(rows),
    )
  );
}

function tails({ tails: rows }: Overview): Child {
  const columns = [
    distinctNameColumn(rows),
    timeColumn("p50", "p50_ns"),
    timeColumn("p99", "p99_ns", "secondary"),
    timeColumn("Max", "max_ns"),
    timeColumn("Excess", "excess_ns", "secondary"),
  ];
  return (
    rows.length > 0 &&
    card(
      { title: "Worst tails", about: "By what their slowest 1% of calls took beyond the median." },
      table(rows, { columns, link: ({ id }) => functionLink(id) }),
      marksLegend(rows),
    )
  );
}

async function skippedList({ skipped: all }: Overview): Promise<Child> {
  if (!all) return false;
  const { skipped } = await load<{ skipped: Skipped[] }>("skipped");
  const some = skipped.length < all ? `The first ${count(skipped.length)} of the ` : "";
  return h(
    "details",
    h("summary", `${some}${plural(all, "function")} that could not be traced`),
    table(skipped, {
      pageSize: 20,
      columns: [
        {
          title: "Function",
          kind: "name",
          cell: ({ name }) => h("span.symbol", { title: name }, name),
        },
        { title: "Module", kind: "text", rank: "secondary", cell: ({ module }) => module },
        { title: "Why", kind: "text", cell: ({ reason }) => reason },
      ],
    }),
  );
}

async function caveats(overview: Overview): Promise<Child> {
  const remarks = [...overview.page.notices, ...overview.notices.filter(({ warning }) => !warning)];
  return (
    (remarks.length > 0 || overview.skipped > 0) &&
    card(
      { title: "What was skipped, estimated or thinned" },
      noticeList(remarks),
      prose(overview.prose),
      await skippedList(overview),
    )
  );
}

async function findings(overview: Overview, explanations: Explanation[]): Promise<Child> {
  const found = await findingsOf(overview, explanations);
  return h(
    "div.findings",
    found.map(({ topic, headline, detail, href }) =>
      h("a.finding", { href }, h("span.topic", topic), h("b", headline), h("span", detail)),
    ),
  );
}

export const overviewView: View = async ({ overview, signal }) => [
  title(overview),
  figures(overview),
  !overview.tabs.includes("functions") &&
    message(
      "This trace is empty",
      `It has no calls, samples or instructions${overview.filter ? " that the filter leaves" : ""}, so there is nothing to draw.`,
    ),
  await findings(overview, await loadExplanations()),
  overview.tabs.includes("flame") &&
    (await flamePreview({ overview, signal, params: new URLSearchParams() })),
  columns(hottest(overview), tails(overview)),
  await caveats(overview),
];
