// Shows the view that the URL's fragment names.
import { load } from "./data/parts";
import type { Overview } from "./data/types";
import { currentRoute } from "./route";
import { header, listenForKeys, notesFor } from "./shell";
import { tabsOf } from "./tabs";
import { applyTheme, onSystemThemeChange } from "./theme";
import { message } from "./ui/blocks";
import { hideTip } from "./ui/tooltip";

let shown: { controller: AbortController; place: string } | undefined;

async function show(main: HTMLElement, overview: Overview): Promise<void> {
  const route = currentRoute();
  const tabs = tabsOf(overview);
  const tab = tabs.find(({ name }) => name === route.tab) ?? tabs[0];
  const place = `${tab.name} ${route.params.get("id") ?? ""}`;
  const [controller, previous] = [new AbortController(), shown];
  shown = { controller, place };
  previous?.controller.abort();
  applyTheme();
  const content = await tab.view({ overview, params: route.params, signal: controller.signal });
  if (controller.signal.aborted) return;

  const [focused, scrolled] = [document.activeElement?.id, scrollY];
  hideTip();
  document.querySelector("header")?.replaceChildren(...header(overview, tabs, tab));
  main.replaceChildren(...notesFor(overview, tab.name, content));
  scrollTo(0, previous?.place === place ? scrolled : 0);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh(main: HTMLElement): Promise<void> {
  main.setAttribute("aria-busy", "true");
  try {
    await show(main, await load<Overview>("overview"));
  } catch (error) {
    const cause = error instanceof Error ? error.message : String(error);
    main.replaceChildren(message("This view cannot be shown", cause));
  }
  main.setAttribute("aria-busy", "false");
  requestAnimationFrame(() => performance.mark("drawn"));
}

addEventListener("DOMContentLoaded", () => {
  const main = document.querySelector("main");
  if (!main) return;
  const again = () => void refresh(main);
  addEventListener("hashchange", again);
  onSystemThemeChange(again);
  listenForKeys();
  again();
});
