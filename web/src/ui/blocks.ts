// The pieces that views are laid out with.
import type { Notice, ProseLine } from "../data/types";
import { type Child, h, percentOf, styled } from "./dom";
import { sentence } from "./sentences";

const MOST_NOTICES = 8;

export interface Heading {
  title: string;
  about?: Child;
  aside?: Child;
}

export function card({ title, about, aside }: Heading, ...content: Child[]): HTMLElement {
  const heading = h("div", h("h2", title), about && h("p.about", about));
  return h("section.card", { "aria-label": title }, h("div.card-head", heading, aside), content);
}

export const columns = (...cards: Child[]): HTMLElement => h("div.columns", cards);

export function stat(label: string, value: Child, detail?: Child): HTMLElement {
  return h(
    "div.stat",
    { "data-stat": label },
    h("dt", label),
    h("dd.value", value),
    h("dd.detail", detail),
  );
}

export const stats = (...items: Child[]): HTMLElement => h("dl.stats", items);

export function message(title: string, ...text: Child[]): HTMLElement {
  return h("section.card.message", h("h2", title), h("p", text));
}

export const remark = (...text: Child[]): HTMLElement => h("p.remark", text);

/** Each word is kept together, since a line could otherwise break inside an option. */
export const command = (text: string): HTMLElement =>
  h(
    "pre.command-line",
    text.split(/( )/).map((word) => (word.trim() ? h("span", word) : word)),
  );

export function bar(part: number, whole: number, tone = ""): HTMLElement {
  return h("span.bar", styled(h(`i.${tone}`), { width: percentOf(part, whole) }));
}

export function legend(entries: [label: string, colour: string][]): HTMLElement {
  return h(
    "ul.legend",
    entries.map(([label, background]) => h("li", styled(h("i"), { background }), label)),
  );
}

export function warningBanner(notices: Notice[]): Child {
  const warnings = notices.filter(({ warning }) => warning);
  return (
    warnings.length > 0 &&
    h(
      "ul.warnings",
      { role: "alert" },
      warnings.map(({ message }) => h("li", h("b", "Warning "), sentence(message))),
    )
  );
}

export function noticeList(notices: Notice[]): Child {
  const shown = notices.length > MOST_NOTICES + 1 ? MOST_NOTICES : notices.length;
  const items = notices.map(({ message }) => h("li", sentence(message)));
  const rest = items.splice(shown);
  const more =
    rest.length > 0 && h("li", h("details", h("summary", `${rest.length} more`), h("ul", rest)));
  return shown > 0 && h("ul.notices", items, more);
}

/** A view's own notices, less the trace's warnings, which are above every view already. */
export function withNotices(own: Notice[], shared: Notice[], ...content: Child[]): Child[] {
  const isNew = ({ message }: Notice) => !shared.some((notice) => notice.message === message);
  return [
    warningBanner(own.filter(isNew)),
    content,
    noticeList(own.filter(({ warning }) => !warning)),
  ];
}

export function prose(lines: ProseLine[]): HTMLElement {
  return h(
    "div.prose",
    lines.map(({ style, text }) =>
      style === "command"
        ? command(text)
        : h(style === "heading" ? "h3" : `p.${style}`, sentence(text)),
    ),
  );
}
