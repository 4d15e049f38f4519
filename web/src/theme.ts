// Light or dark: as the system prefers, unless the fragment says otherwise.
import { currentRoute, navigate } from "./route";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function isDark(): boolean {
  const theme = currentRoute().params.get("theme");
  return theme ? theme === "dark" : systemIsDark.matches;
}

export function applyTheme(): void {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
}

export const toggleTheme = (): void => navigate({ theme: isDark() ? "light" : "dark" });

export function onSystemThemeChange(listener: () => void): void {
  systemIsDark.addEventListener("change", listener);
}

/** A variable of styles/theme.css, for what is drawn on a canvas. Colours there are #rrggbb. */
export const token = (name: string): string =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Gives each name one colour of a palette, and always the same. */
export function palette(name: string): (text: string) => string {
  const colours = token(name).split(/\s+/);
  return (text) => {
    let hash = 2166136261;
    for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
    return colours[(hash >>> 8) % colours.length] ?? "";
  };
}
