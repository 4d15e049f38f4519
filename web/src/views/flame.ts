// The call tree as a flame graph, upright or inverted, of all threads or of one.
import { Flame, type FlameOptions } from "../charts/flame";
import { type Frame, layOut } from "../charts/flame_layout";
import { type Measure, measureOf, type Part } from "../data/measure";
import { load } from "../data/parts";
import { loadTree } from "../data/trees";
import type { Thread, Tree, TreeNode } from "../data/types";
import { linkTo } from "../route";
import { palette, token } from "../theme";
import { card, remark } from "../ui/blocks";
import { choice, type Option, switcher } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { count, plural, share, threadLabel } from "../ui/format";
import type { Tip } from "../ui/tooltip";
import { flamePanel } from "./flame_panel";
import { functionLink } from "./links";
import type { Context, View } from "./view";

function describe(
  { node, name, weight }: Frame<TreeNode>,
  tree: Tree,
  measure: Measure,
  inverted: boolean,
): Tip {
  if (!node) return { title: name, rows: [["Total", measure.show(weight)]] };
  const amount = (part: Part) =>
    `${measure.show(measure.value(node, part))} ${measure.error(node, part)} ${measure.unit}`;
  const notes = [
    inverted &&
      node.parent !== null &&
      "The figures are of the function on top, by way of these callers.",
    node.overhead_dominates && "Over half of the measured time may be overhead.",
    node.recursive && "It also stands for deeper repeats of a recursion.",
    node.cut && "Its callers are left out.",
  ];
  return {
    title: name,
    rows: [
      ["Share", share(weight, tree.whole)],
      ["Total", amount("total")],
      ["Self", amount("self")],
      node.calls !== null && ["Calls", count(node.calls)],
    ],
    note: notes.filter(Boolean).join(" "),
  };
}

async function optionsFor(
  { overview, params, signal }: Context,
  thread: string,
  inverted: boolean,
) {
  const tree = await loadTree(`${inverted ? "inverted" : "tree"}-${thread}`);
  const measure = measureOf(overview.measure);
  const [fill, muted] = [palette("flame-palette"), token("frame-muted")];
  const options: FlameOptions<TreeNode> = {
    params,
    signal,
    frames: layOut(tree.nodes, {
      parentOf: ({ parent }) => parent ?? undefined,
      weightOf: (node) => measure.value(node, inverted ? "self" : "total") ?? 0,
      innerWeightOf: (node) =>
        inverted ? 0 : (measure.value(node, "total") ?? 0) - (measure.value(node, "self") ?? 0),
      whole: tree.whole,
    }),
    colourOf: ({ name, function_id }) => (function_id === null ? muted : fill(name)),
    describe: (frame) => describe(frame, tree, measure, inverted),
    linkOf: ({ function_id }) => functionLink(function_id),
  };
  return { tree, measure, options };
}

/** The top of the graph, as a picture that leads to the view. */
export async function flamePreview(context: Context): Promise<Child> {
  const { element } = new Flame((await optionsFor(context, "preview", false)).options);
  element.inert = true;
  const href = linkTo("flame");
  return card(
    { title: "Flame graph", aside: h("a.action", { href }, "Explore") },
    h("a.preview", { href, tabindex: -1, "aria-label": "Open the flame graph" }, element),
  );
}

export const flameView: View = async (context) => {
  const { threads } = await load<{ threads: Thread[] }>("tree-threads");
  const choices = threads.map(({ id, name, tid }): Option => [String(id), threadLabel(name, tid)]);
  const thread = choices.find(([id]) => id === context.params.get("thread"))?.[0];
  const inverted = context.params.get("order") === "inverted";
  const { tree, measure, options } = await optionsFor(context, thread ?? "all", inverted);
  const panel = flamePanel(
    options,
    (weight) => `${measure.show(weight)} ${measure.unit}`,
    switcher(
      "order",
      [
        ["", "Top down"],
        ["inverted", "Inverted"],
      ],
      inverted ? "inverted" : "",
      { zoom: null },
    ),
    choices.length > 0 &&
      choice("thread", "Thread", [["", "All threads"], ...choices], thread ?? "", { zoom: null }),
  );
  return [
    h(
      "section.card",
      panel,
      remark(
        inverted
          ? `Functions by their own ${measure.name}, with their callers beneath them. `
          : "Callees lie beneath their callers, the largest first. ",
        tree.hidden > 0 &&
          `Left out ${plural(tree.hidden, "call path")} of at most ${measure.show(tree.cutoff)} each.`,
      ),
    ),
  ];
};
