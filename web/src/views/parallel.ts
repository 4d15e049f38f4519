// Where the time of ranks and threads went, their messages, and who kept whom waiting.
import { matrix } from "../charts/matrix";
import {
  type Balance,
  type Lateness,
  ranksFrom,
  type Scales,
  type Traffic,
  type Worker,
} from "../data/parallel";
import { load } from "../data/parts";
import { token } from "../theme";
import { card, legend, stat, stats } from "../ui/blocks";
import { switcher } from "../ui/controls";
import { type Child, h, percentOf, styled } from "../ui/dom";
import { count, share, size, threadLabel, time } from "../ui/format";
import { type Column, table } from "../ui/table";
import { shareColumn, timeColumn } from "./function_columns";
import type { Context, View } from "./view";

const DOINGS = [
  { key: "computation_ns", title: "Computation", colour: "series-1" },
  { key: "communication_ns", title: "Communication", colour: "series-2" },
  { key: "waiting_ns", title: "Waiting", colour: "blocked" },
] as const;

function balanceCard({ params }: Context, { ranks, threads, elapsed_ns }: Balance): Child {
  const byThread = ranks.length === 0 || params.get("rows") === "threads";
  const meanOf = (worker: Worker, key: (typeof DOINGS)[number]["key"]) =>
    worker[key] / (worker.threads ?? 1);
  const doings = DOINGS.map((doing) => ({ ...doing, colour: token(doing.colour) }));
  const stack = (worker: Worker) =>
    h(
      "span.stack",
      doings.map(({ key, colour }) =>
        styled(h("i"), { width: percentOf(meanOf(worker, key), elapsed_ns), background: colour }),
      ),
    );
  const columns: Column<Worker>[] = [
    {
      title: byThread ? "Thread" : "Rank",
      kind: "text",
      cell: ({ rank, name, tid }) => (byThread ? threadLabel(name ?? "", tid ?? 0) : String(rank)),
    },
    { title: "", kind: "name", cell: stack },
    ...DOINGS.map(({ key, title }, i): Column<Worker> => ({
      title,
      rank: i ? "secondary" : undefined,
      cell: (worker) => time(meanOf(worker, key)),
      sortBy: (worker) => meanOf(worker, key),
    })),
  ];
  const aside =
    ranks.length > 0 &&
    threads.length > ranks.length &&
    switcher(
      "rows",
      [
        ["", "Ranks"],
        ["threads", "Threads"],
      ],
      byThread ? "threads" : "",
    );
  return card(
    {
      title: "Balance",
      about: `Each row adds up to the elapsed time${byThread ? "" : ", as the mean of a rank's threads"}.`,
      aside,
    },
    table(byThread ? threads : ranks, { columns, sorting: { params, initial: "-" }, pageSize: 16 }),
    legend(doings.map(({ title, colour }) => [title, colour])),
  );
}

function messagesCard({ params, signal }: Context, pairs: Traffic[], scales: Scales): Child {
  const key = params.get("weight") === "messages" ? "messages" : "bytes";
  const aside = switcher(
    "weight",
    [
      ["", "Bytes"],
      ["messages", "Messages"],
    ],
    key === "bytes" ? "" : key,
  );
  const largest = table(
    [...pairs].sort((a, b) => b[key] - a[key]),
    {
      columns: [
        {
          title: "From rank, to rank",
          kind: "name",
          cell: ({ from, to }) => `${ranksFrom(from, scales)} → ${ranksFrom(to, scales)}`,
        },
        { title: "Messages", cell: ({ messages }) => count(messages) },
        { title: "Size", cell: ({ bytes }) => size(bytes) },
      ],
      pageSize: 12,
    },
  );
  return card(
    { title: "Messages", about: "A row for each sender, and a column for each receiver.", aside },
    h("div.columns", matrix(pairs, scales, key, signal), largest),
  );
}

function latenessCard({ late_senders }: Balance, { caused_ns }: Scales): Child {
  type Row = Lateness & { label: Child; waits?: number };
  const rows = late_senders.flatMap(({ name, paths, ...sender }): Row[] => [
    { ...sender, label: h("b", name) },
    ...paths.map(({ path, ...late }) => ({
      ...late,
      label: h("span.symbol.path", { title: path.join(" > ") }, h("bdi", path.join(" > "))),
    })),
  ]);
  const columns: Column<Row>[] = [
    {
      title: "Late sender, and the calls that it came late to",
      kind: "name",
      cell: ({ label }) => label,
    },
    shareColumn((row) => row.caused_ns, caused_ns),
    timeColumn("Waiting caused", "caused_ns", "secondary"),
    timeColumn("Directly", "directly_ns", "minor"),
    { title: "Waits", rank: "minor", cell: ({ waits }) => (waits ? count(waits) : "") },
  ];
  return card({ title: "Who kept the others waiting" }, table(rows, { columns, pageSize: 16 }));
}

export const parallelView: View = async (context) => {
  const [balance, scales] = [
    await load<Balance>("parallel"),
    await load<Scales>("parallel-scales"),
  ];
  return [
    stats(
      stat(
        "Parallel efficiency",
        share(balance.parallel_efficiency, 1),
        "mean computation / elapsed",
      ),
      stat("Load balance", share(balance.load_balance, 1), "mean / greatest computation"),
      stat(
        "Communication efficiency",
        share(balance.communication_efficiency, 1),
        "greatest computation / elapsed",
      ),
      stat("Elapsed", time(balance.elapsed_ns), "as measured, with overhead"),
      balance.ranks.length > 0 &&
        stat("Messages", count(balance.messages), size(balance.message_bytes)),
    ),
    balanceCard(context, balance),
    balance.matrix.length > 0 && messagesCard(context, balance.matrix, scales),
    balance.late_senders.length > 0 && latenessCard(balance, scales),
  ];
};
