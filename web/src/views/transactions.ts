// One kind of transaction: over time, by route and segment, its counters, and its slowest ones.
import { distribution } from "../charts/distribution";
import { latencyOverTime } from "../charts/latency";
import { waterfall } from "../charts/waterfall";
import { load, loadIfPresent } from "../data/parts";
import { type Kind, type KindDetails, segmentName, type Transactions } from "../data/transactions";
import { linkTo, linkWith, numberParam } from "../route";
import { card, command, message, stat, stats, withNotices } from "../ui/blocks";
import { choice, type Option } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { bound, count, time } from "../ui/format";
import { explanationCard, loadExplanations } from "./explanation";
import { timelineLink } from "./links";
import { countersCard, routeName, routesCard, segmentsCard } from "./transaction_tables";
import type { Context, View } from "./view";

function figures(kind: Kind, old: Kind | undefined): Child {
  const duration = (label: string, key: "p50_ns" | "p99_ns" | "p999_ns" | "max_ns") =>
    stat(label, time(kind[key]), old && `was ${time(old[key])}`);
  return stats(
    stat(
      "Transactions",
      count(kind.count),
      kind.incomplete > 0 && `and ${count(kind.incomplete)} incomplete`,
    ),
    duration("p50", "p50_ns"),
    duration("p99", "p99_ns"),
    duration("p99.9", "p999_ns"),
    duration("Max", "max_ns"),
    stat(
      "Mean",
      time(kind.total_ns / kind.count),
      !!kind.error_ns && bound(Math.ceil(kind.error_ns / kind.count)),
    ),
  );
}

function breakdown({ params, signal }: Context, kind: Kind, old: Kind | undefined): Child {
  const route = kind.routes[numberParam(params, "route") ?? -1];
  const segment = (route ?? kind).segments.find(
    (it) => segmentName(kind.name, it) === params.get("segment"),
  );
  const oldRoute = route
    ? old?.routes.find((it) => routeName(kind.name, it) === routeName(kind.name, route))
    : old;
  const oldSpread = segment
    ? oldRoute?.segments.find(({ from, to }) => from === segment.from && to === segment.to)
    : oldRoute;
  const noun = `${segment ? segmentName(kind.name, segment) : "whole transactions"}${route ? " on the chosen route" : ""}`;
  return [
    kind.routes.length > 1 && routesCard(kind, route),
    segmentsCard(kind.name, route ?? kind, segment),
    distribution(noun, signal, segment ?? route ?? kind, oldSpread),
    countersCard(kind.name, route ?? kind),
  ];
}

function slowest({ overview, params }: Context, kind: Kind, details: KindDetails): Child {
  const instances = details.slowest.filter((instance) => instance !== null);
  const chosen = instances[numberParam(params, "slow") ?? 0] ?? instances[0];
  if (!chosen) return false;
  const links = instances.map((instance, i) =>
    h(
      "a",
      { id: `slow-${i}`, href: linkWith({ slow: i }), "aria-current": instance === chosen },
      time(instance.duration_ns),
    ),
  );
  const aside =
    overview.tabs.includes("timeline") &&
    h("a.action", { href: timelineLink(chosen) }, "Show in the timeline");
  return card(
    {
      title: "The slowest",
      about: "Each is drawn to its own scale. Hatched segments are waits.",
      aside,
    },
    h("div.chips", links),
    h(
      "div.columns",
      waterfall(
        `Number ${instances.indexOf(chosen) + 1}, at ${time(chosen.start_ns)}`,
        kind.name,
        chosen,
      ),
      details.typical && waterfall("A typical one", kind.name, details.typical),
    ),
    command(chosen.replay),
  );
}

export const transactionsView: View = async (context) => {
  const { overview, params, signal } = context;
  const { transactions: kinds, notices } = await load<Transactions>("transactions");
  const index = Math.max(
    kinds.findIndex(({ name }) => name === params.get("kind")),
    0,
  );
  const kind = kinds[index];
  if (!kind) return [];
  const old = (await loadIfPresent<Transactions>("transactions-old"))?.transactions.find(
    ({ name }) => name === kind.name,
  );
  const details = await loadIfPresent<KindDetails>(`transaction-${index}`);
  const explanation = (await loadExplanations()).find(
    ({ name, function_id }) => name === kind.name && function_id === null,
  );
  const options = kinds.map(({ name }): Option => [name, name]);
  const chooser =
    kinds.length > 1 &&
    choice("kind", "Kind of transaction", options, kind.name, {
      route: null,
      segment: null,
      slow: null,
    });
  const openTimeline = (from: number, to: number) => {
    if (overview.tabs.includes("timeline")) location.hash = linkTo("timeline", { from, to });
  };
  return withNotices(
    notices,
    overview.notices,
    h("div.title.toolbar", h("h1.symbol", kind.name), chooser),
    details
      ? [
          figures(kind, old),
          card(
            {
              title: "Latency over time",
              about: `Of those that ended in each ${time(details.period_ns)}.`,
            },
            latencyOverTime(details, signal, openTimeline),
          ),
          breakdown(context, kind, old),
          slowest(context, kind, details),
          explanationCard(overview, kind.name, explanation, [
            overview.query,
            overview.transaction_filter,
          ]),
        ]
      : message("None of these is complete", "The notes below say why."),
  );
};
