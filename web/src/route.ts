// The URL's fragment holds all that a view needs to look the same again: `#flame?zoom=12&q=parse`.

export type Changes = Record<string, string | number | null | undefined>;

export interface Route {
  tab: string;
  params: URLSearchParams;
}

export function currentRoute(): Route {
  const [, tab = "", query = ""] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { tab, params: new URLSearchParams(query) };
}

function fragment({ tab, params }: Route, changes: Changes): string {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === undefined || value === "") params.delete(key);
    else params.set(key, String(value));
  }
  const query = params.toString();
  return `#${tab}${query && "?"}${query}`;
}

/** A link to a fresh view, which keeps only the theme. */
export function linkTo(tab: string, params: Changes = {}): string {
  const theme = currentRoute().params.get("theme");
  return fragment({ tab, params: new URLSearchParams() }, { ...params, theme });
}

/** A link to this view, with some of its state changed. */
export const linkWith = (changes: Changes): string => fragment(currentRoute(), changes);

export function navigate(changes: Changes): void {
  location.hash = linkWith(changes);
}

/** Records what the view already shows, without drawing it again. */
export function remember(changes: Changes): void {
  history.replaceState(null, "", linkWith(changes));
}

export function numberParam(params: URLSearchParams, key: string): number | undefined {
  const value = Number.parseFloat(params.get(key) ?? "");
  return Number.isFinite(value) ? value : undefined;
}
