// A flame graph with its search box, and a line that says what is zoomed to and what matches.
import { Flame, type FlameOptions } from "../charts/flame";
import type { Frame } from "../charts/flame_layout";
import { button, searchBox, toolbar } from "../ui/controls";
import { type Child, h, present } from "../ui/dom";
import { share } from "../ui/format";

export function flamePanel<Node>(
  options: FlameOptions<Node>,
  show: (weight: number) => string,
  ...controls: Child[]
): Child {
  const [root] = options.frames;
  const [zoomed, matched] = [h("span.zoomed"), h("span.matched")];
  const onZoom = ({ node, name, weight }: Frame<Node>) => {
    const href = node && options.linkOf?.(node);
    zoomed.replaceChildren(
      ...present([
        h("code", name),
        h("span", `${show(weight)} · ${share(weight, root.weight)}`),
        href && h("a.action", { href }, "Open function"),
        node
          ? button("Zoom out", () => flame.zoomTo(root))
          : h("span.hint", "Click a frame to zoom."),
      ]),
    );
  };
  const flame: Flame<Node> = new Flame({ ...options, onZoom });
  const search = searchBox(options.params, "Search frames", (matches) => {
    const weight = flame.highlight(matches);
    matched.textContent = !matches
      ? ""
      : weight
        ? `Matches have ${share(weight, root.weight)}`
        : "Nothing matches";
  });
  return [toolbar(controls, search), h("div.status", zoomed, matched), flame.element];
}
