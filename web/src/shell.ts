// What surrounds every view: the header, the notices, and the keys that work everywhere.
import type { Overview } from "./data/types";
import { linkTo } from "./route";
import type { Tab } from "./tabs";
import { isDark, toggleTheme } from "./theme";
import { noticeList, warningBanner } from "./ui/blocks";
import { type Child, h, present } from "./ui/dom";

const KEYS: [string, string][] = [
  ["1 … 8", "Go to a tab"],
  ["/", "Search"],
  ["t", "Light or dark"],
  ["Tab", "Move between controls, tables and graphs"],
  ["↑ ↓ ← →", "Move in a table or a flame graph; pan the timeline"],
  ["Enter", "Open a row; zoom to a frame"],
  ["o", "Open a frame's function"],
  ["+ −", "Zoom the timeline"],
  ["Esc", "Zoom out; go back to the table"],
];

function showKeys(): void {
  if (document.querySelector("dialog")) return;
  const rows = KEYS.flatMap(([key, effect]) => [h("dt", h("kbd", key)), h("dd", effect)]);
  const dialog = h("dialog", { "aria-label": "Keys" }, h("h2", "Keys"), h("dl", rows));
  dialog.onclose = dialog.onclick = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

function iconButton(id: string, label: string, glyph: string, action: () => void): Node {
  const button = h("button.icon", { id, "aria-label": label, title: label }, glyph);
  button.onclick = action;
  return button;
}

export function header(overview: Overview, tabs: Tab[], current: Tab): Node[] {
  document.title = `${overview.command[0]?.split("/").pop() ?? "A trace"} · nanospan`;
  const links = tabs.map(({ name, title }) =>
    h(
      "a",
      { id: `tab-${name}`, href: linkTo(name), "aria-current": name === current.name && "page" },
      title,
    ),
  );
  requestAnimationFrame(() => {
    const link = links[tabs.indexOf(current)];
    link?.parentElement?.scrollTo(link.offsetLeft - 100, 0);
  });
  return [
    h(
      "div.masthead",
      h("span.brand", h("span.logo", h("i"), h("i"), h("i")), "nanospan"),
      h("code.command", { title: overview.command_line }, overview.command_line),
      iconButton("keys", "Keys", "?", showKeys),
      iconButton("theme", isDark() ? "Light theme" : "Dark theme", "◐", toggleTheme),
    ),
    h("nav", { "aria-label": "Views" }, links),
  ];
}

/** Puts the trace's warnings above a view, and what was thinned or estimated beneath it. */
export function notesFor(overview: Overview, tab: string, content: Child[]): (Node | string)[] {
  const thinned = overview.page.notices.filter(({ kind }) => kind === tab);
  const remarks = overview.notices.filter(({ warning }) => !warning);
  // Those two have notices of their own, which include the trace's; the overview has a card.
  const saysItself = ["overview", "transactions", "compare"].includes(tab);
  return present([
    warningBanner(overview.notices),
    content,
    noticeList(saysItself ? thinned : [...thinned, ...remarks]),
  ]);
}

export function listenForKeys(): void {
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, select");
    if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey)
      return;
    const find = (selector: string) => document.querySelector<HTMLElement>(selector);
    if (/^[1-9]$/.test(event.key)) find(`nav a:nth-child(${event.key})`)?.click();
    else if (event.key === "/") find("input[type=search]")?.focus();
    else if (event.key === "t") toggleTheme();
    else if (event.key === "?") showKeys();
    else if (event.key === "Escape" && !find("dialog") && find("a.back")) find("a.back")?.click();
    else return;
    event.preventDefault();
  });
}
