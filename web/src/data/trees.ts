// The call trees, in which only a function's first node names it.
import { load } from "./parts";
import type { Tree } from "./types";

export async function loadTree(name: string): Promise<Tree> {
  const tree = await load<Tree>(name);
  const names = new Map<number | null, string>();
  for (const node of tree.nodes) {
    node.name = names.get(node.function_id) ?? node.name;
    names.set(node.function_id, node.name);
  }
  return tree;
}
