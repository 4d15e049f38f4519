// Inputs, whose state lives in the URL's fragment. Their ids keep the focus across a redraw.
import { type Changes, linkWith, navigate, remember } from "../route";
import { type Child, h } from "./dom";

export type Option = [value: string, label: string];

export const toolbar = (...controls: Child[]): HTMLElement => h("div.toolbar", controls);

export function button(label: string, action: () => void, name = label): HTMLButtonElement {
  const element = h("button", { "aria-label": name, title: name }, label);
  element.onclick = action;
  return element;
}

export function menu(
  id: string,
  label: string,
  options: Option[],
  pick: (value: string) => void,
): HTMLSelectElement {
  const element = h(
    "select",
    { id, "aria-label": label },
    options.map(([value, text]) => h("option", { value }, text)),
  );
  element.onchange = () => pick(element.value);
  return element;
}

/** `resets` is the state that the choice makes meaningless. */
export function choice(
  key: string,
  label: string,
  options: Option[],
  chosen: string,
  resets: Changes = {},
): HTMLElement {
  const element = menu(`choose-${key}`, label, options, (value) =>
    navigate({ ...resets, [key]: value }),
  );
  element.value = chosen;
  return element;
}

export function switcher(
  key: string,
  options: Option[],
  chosen: string,
  resets: Changes = {},
): HTMLElement {
  const links = options.map(([value, label]) => {
    const href = () => linkWith({ ...resets, [key]: value });
    const link = h(
      "a",
      { id: `${key}-${value}`, href: href(), "aria-current": value === chosen },
      label,
    );
    link.onclick = () => {
      link.href = href(); // A search may have changed the fragment since.
    };
    return link;
  });
  return h("div.switcher", links);
}

export type Matcher = ((name: string) => boolean) | undefined;

function matcherOf(query: string): Matcher {
  const wanted = query.trim().toLowerCase();
  return wanted ? (name) => name.toLowerCase().includes(wanted) : undefined;
}

/** Calls `search` at once, and at each change. Its matcher is undefined while the box is empty. */
export function searchBox(
  params: URLSearchParams,
  label: string,
  search: (matches: Matcher) => void,
): HTMLElement {
  const input = h("input", {
    id: "search",
    type: "search",
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
  });
  input.value = params.get("q") ?? "";
  input.oninput = () => {
    remember({ q: input.value });
    search(matcherOf(input.value));
  };
  input.onkeydown = ({ key }) => {
    if (key === "Enter")
      document.querySelector<HTMLElement>("main .surface, main tbody a")?.focus();
  };
  search(matcherOf(input.value));
  return input;
}
