import dagre from "@dagrejs/dagre";

export const nodeSize = { width: 164, height: 58 };

interface Point {
  x: number;
  y: number;
}

export interface Shape {
  start: string;
  /** Each node's name, with those of its targets. */
  edges: [string, string[]][];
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

/** Places nodes, by their top left corners, and the edges between them. */
export function layOut(shape: Shape, downward: boolean) {
  const g = new dagre.graphlib.Graph();
  const frame = { rankdir: downward ? "TB" : "LR", nodesep: 20, ranksep: downward ? 24 : 44, marginx: 28, marginy: 28 };
  g.setGraph(frame);
  // The library keeps nodes in plain objects, where a name such as "constructor" is taken.
  const key = (name: string) => `n:${name}`;
  const boxes = shape.edges.map(([name]) => ({ name, x: 0, y: 0, ...nodeSize }));
  for (const box of boxes) g.setNode(key(box.name), box);

  const loops = loopBacks(shape);
  const lines = shape.edges.flatMap(([from, targets]) =>
    targets.map((to) => ({ from, to, back: loops.has(JSON.stringify([from, to])), points: [] as Point[] })),
  );
  for (const line of lines) {
    if (line.from !== line.to)
      g.setEdge(key(line.from), key(line.to), Object.assign(line, { weight: line.back ? 1 : 4 }));
  }
  dagre.layout(g);

  const corners = new Map(
    boxes.map(({ name, x, y }) => [name, { x: x - nodeSize.width / 2, y: y - nodeSize.height / 2 }]),
  );
  const selfLoop = ({ x, y }: Point = { x: 0, y: 0 }) => `M${x + nodeSize.width - 16},${y} c0,-24 -32,-24 -32,0`;
  const { width = 0, height = 0 } = frame as { width?: number; height?: number };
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
