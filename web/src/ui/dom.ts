// Builds elements. Strings only ever become text nodes, so a name cannot turn into markup.

export type Child = Node | string | false | null | undefined | Child[];

type Attributes = Record<string, string | number | boolean | undefined>;
type Tag = keyof HTMLElementTagNameMap;

export function present(children: Child[]): (Node | string)[] {
  return children.flatMap((child) =>
    Array.isArray(child) ? present(child) : child ? [child] : [],
  );
}

function isAttributes(value: Attributes | Child): value is Attributes {
  return !!value && typeof value === "object" && !(value instanceof Node) && !Array.isArray(value);
}

/** `h("a.back", { href }, "text")`. The attributes may be left out, and so are those that are false. */
export function h<Name extends Tag>(
  selector: Name | `${Name}.${string}`,
  first?: Attributes | Child,
  ...rest: Child[]
): HTMLElementTagNameMap[Name] {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag as Name);
  element.classList.add(...classes.filter(Boolean));
  if (isAttributes(first)) {
    for (const [name, value] of Object.entries(first))
      if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const child of present(isAttributes(first) ? rest : [first, rest])) element.append(child);
  return element;
}

/** The page's policy refuses the `style` attribute, but not this. */
export function styled<E extends HTMLElement>(element: E, style: Partial<CSSStyleDeclaration>): E {
  Object.assign(element.style, style);
  return element;
}

export const percentOf = (part: number, whole: number): string =>
  `${whole > 0 ? Math.min(Math.max((100 * part) / whole, 0), 100) : 0}%`;

/** Calls `listener` before the element is first painted, and whenever its size changes. */
export function onResize(element: Element, signal: AbortSignal, listener: () => void): void {
  const observer = new ResizeObserver(() => {
    if (element.clientWidth) listener();
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}
