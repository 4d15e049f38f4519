// What `explain` says of a function or a kind of transaction.
import { load } from "../data/parts";
import type { Explanation, Findings, Overview } from "../data/types";
import { card, command, prose, remark } from "../ui/blocks";
import { h } from "../ui/dom";
import { shellWord, time } from "../ui/format";
import { timelineLink } from "./links";

export async function loadExplanations(): Promise<Explanation[]> {
  return (await load<{ explanations: Explanation[] }>("explanations")).explanations;
}

/** Its first cause, without the number. */
export function firstCause(findings: Findings | undefined): string | undefined {
  const cause = findings?.prose.find(({ style }) => style === "heading")?.text.replace(/^1\. /, "");
  return findings?.sampled ? cause?.replace(/\.$/, ", in a sample.") : cause;
}

/** The command that explains it by all the calls that the page is of. */
function explainCommand(overview: Overview, name: string, options: (string | null)[]): string {
  const words = [
    "nanospan explain",
    ...options,
    overview.overhead_ns !== null && !overview.overhead_subtracted && "--raw",
    shellWord(name.replace(/[*?[\\]/g, "\\$&")),
    overview.quoted_path,
  ];
  return words.filter(Boolean).join(" ");
}

export function explanationCard(
  overview: Overview,
  name: string,
  explanation: Findings | undefined,
  options = [overview.filter],
): HTMLElement {
  const title = "Why the slow ones were slow";
  const ask = explainCommand(overview, name, options);
  if (!explanation)
    return card({ title }, remark("The page does not explain this one. Run:"), command(ask));
  const { window_from_ns: from = null, window_to_ns: to = null, slowest, sampled } = explanation;
  const aside =
    slowest &&
    overview.tabs.includes("timeline") &&
    h("a.action", { href: timelineLink(slowest) }, "Slowest in the timeline");
  return card(
    {
      title,
      aside,
      about: to !== null && `Of ${time(from)} to ${time(to)} only, around its slowest one.`,
    },
    prose(explanation.prose),
    to !== null && [remark("For the whole run:"), command(ask)],
    to === null && sampled && [remark("For the causes in every call:"), command(ask)],
  );
}
