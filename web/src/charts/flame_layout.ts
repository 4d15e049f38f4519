// Places a tree's nodes side by side, in a width of 1.

export interface Frame<Node> {
  /** Undefined for the frame that spans all roots. */
  node: Node | undefined;
  index: number;
  name: string;
  weight: number;
  parent: Frame<Node> | undefined;
  children: Frame<Node>[];
  depth: number;
  left: number;
  right: number;
  /** Of its children, with those that the tree leaves out. */
  childrenRight: number;
}

export type Frames<Node> = [root: Frame<Node>, ...Frame<Node>[]];

export interface Shape<Node> {
  /** The index of an earlier node, or undefined for a root. */
  parentOf: (node: Node) => number | undefined;
  weightOf: (node: Node) => number;
  /** What its children would weigh if none were left out. */
  innerWeightOf?: (node: Node) => number;
  whole?: number;
}

/** A parent comes before its children. */
export function layOut<Node extends { name: string }>(
  nodes: Node[],
  shape: Shape<Node>,
): Frames<Node> {
  const place = { left: 0, right: 1, childrenRight: 1 };
  const frames: Frames<Node> = [
    {
      ...place,
      node: undefined,
      index: 0,
      name: "all",
      weight: 0,
      parent: undefined,
      children: [],
      depth: 0,
    },
  ];
  for (const node of nodes) {
    const parent = frames[(shape.parentOf(node) ?? -1) + 1] ?? frames[0];
    const [index, weight, depth] = [frames.length, shape.weightOf(node), parent.depth + 1];
    const frame = { ...place, node, index, name: node.name, weight, parent, children: [], depth };
    parent.children.push(frame);
    frames.push(frame);
  }
  const inner = (frame: Frame<Node>) => frame.children.reduce((sum, { weight }) => sum + weight, 0);
  frames[0].weight = shape.whole ?? inner(frames[0]);
  for (const frame of frames) {
    // No time is corrected to below zero, so children may add up to more than their parent.
    const scale = (frame.right - frame.left) / (Math.max(frame.weight, inner(frame)) || 1);
    let x = frame.left;
    for (const child of frame.children.sort((a, b) => b.weight - a.weight)) {
      child.left = x;
      child.right = x += child.weight * scale;
    }
    const all = frame.node ? (shape.innerWeightOf?.(frame.node) ?? 0) : frame.weight;
    frame.childrenRight = Math.max(x, frame.left + all * scale);
  }
  return frames;
}

/** The weight of the frames that match, counting nested ones once. */
export function weightOfMatches<Node>(frames: Frames<Node>, matching: Set<Frame<Node>>): number {
  const covered = new Set<Frame<Node> | undefined>();
  let weight = 0;
  for (const frame of frames) {
    if (!covered.has(frame.parent) && !matching.has(frame)) continue;
    if (!covered.has(frame.parent)) weight += frame.weight;
    covered.add(frame);
  }
  return weight;
}
