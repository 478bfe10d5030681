import dagre from "@dagrejs/dagre";

const nodeSize = { width: 164, height: 58 };
const lineHeight = 17;

interface Point {
  x: number;
  y: number;
}

export interface Shape {
  start: string;
  /** Each node's name, with those of its targets. */
  edges: [string, string[]][];
  /** How many lines each node has below its caption, in the order of edges. */
  extraLines?: number[];
  /** The node that has no edges, and stands after all others. */
  last?: string | undefined;
}

/** The edges that return to a node on the way from the start, as [from, to] in JSON. */
function loopBacks({ start, edges }: Shape) {
  const targets = new Map(edges);
  const onPath = new Map<string, boolean>();
  const found = new Set<string>();
  (function visit(from: string) {
    onPath.set(from, true);
    for (const to of targets.get(from) ?? []) {
      if (onPath.get(to)) found.add(JSON.stringify([from, to]));
      else if (!onPath.has(to)) visit(to);
    }
    onPath.set(from, false);
  })(start);
  return found;
}

/** An SVG path along the points, with its corners rounded. */
function smooth(points: Point[]) {
  return points
    .map(({ x, y }, i) => {
      const next = points[i + 1];
      if (i === 0 || !next) return `${i === 0 ? "M" : "L"}${x},${y}`;
      return `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
    })
    .join("");
}

/** Places nodes, by their top left corners and sizes, and the edges between them. */
export function layOut(shape: Shape, downward: boolean) {
  const g = new dagre.graphlib.Graph();
  const frame = { rankdir: downward ? "TB" : "LR", nodesep: 20, ranksep: downward ? 24 : 44, marginx: 28, marginy: 28 };
  g.setGraph(frame);
  // The library keeps nodes in plain objects, where a name such as "constructor" is taken.
  const key = (name: string) => `n:${name}`;
  const boxes = shape.edges.map(([name], i) => ({
    name,
    x: 0,
    y: 0,
    width: nodeSize.width,
    height: nodeSize.height + lineHeight * (shape.extraLines?.[i] ?? 0),
  }));
  const last = boxes.find((box) => box.name === shape.last);
  for (const box of boxes) if (box !== last) g.setNode(key(box.name), box);

  const loops = loopBacks(shape);
  const lines = shape.edges.flatMap(([from, targets]) =>
    targets.map((to) => ({ from, to, back: loops.has(JSON.stringify([from, to])), points: [] as Point[] })),
  );
  for (const line of lines) {
    if (line.from !== line.to)
      g.setEdge(key(line.from), key(line.to), Object.assign(line, { weight: line.back ? 1 : 4 }));
  }
  dagre.layout(g);

  let { width = 0, height = 0 } = frame as { width?: number; height?: number };
  if (last && downward) {
    Object.assign(last, { x: width / 2, y: height + last.height / 2 });
    height += last.height + frame.marginy;
  } else if (last) {
    height = Math.max(height, last.height + 2 * frame.marginy);
    Object.assign(last, { x: width + last.width / 2, y: height / 2 });
    width += last.width + frame.marginx;
  }

  const corners = new Map(
    boxes.map(({ name, x, y, width, height }) => [name, { x: x - width / 2, y: y - height / 2, width, height }]),
  );
  const selfLoop = ({ x, y }: Point = { x: 0, y: 0 }) => `M${x + nodeSize.width - 16},${y} c0,-24 -32,-24 -32,0`;
  return {
    width,
    height,
    corners,
    lines: lines.map(({ from, to, back, points }) => ({
      from,
      to,
      back,
      path: from === to ? selfLoop(corners.get(from)) : smooth(points),
    })),
  };
}
