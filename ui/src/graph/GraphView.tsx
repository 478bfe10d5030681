import { Circle, Flag, GitMerge, Maximize2, Minimize2, Play } from "lucide-react";
import { useId, useMemo, useState } from "react";
import { taskCounts, type GraphNode } from "../api/model";
import { IconButton } from "../kit/controls";
import { usePhone } from "../kit/environment";
import { count, duration, words } from "../kit/format";
import { StatusIcon } from "../kit/Status";
import { useWidth } from "../kit/width";
import { layOut, type Shape } from "./layout";

/** A node shows the first of these that one of its tasks is in. */
const urgency = ["dead_letter", "running", "waiting", "ready", "tolerated", "done", "cancelled", "replaced"] as const;

/** The order of the parts of a node's bar. */
const progress = ["done", "dead_letter", "tolerated", "cancelled", "waiting", "running", "ready"] as const;

const taskCount = (node: GraphNode | undefined) => Object.values(node?.tasks ?? {}).reduce((a, b) => a + b, 0);

function caption(node: GraphNode) {
  if (node.tasks === undefined) return node.description ?? (node.join ? "Join" : "");
  if (node.expected) return `${count(node.arrived ?? 0)} of ${count(node.expected)}`;
  const counts = taskCounts(node);
  const present = urgency.filter((status) => counts[status]);
  if (taskCount(node) <= 1) return words(present[0] ?? "not reached");
  return present
    .map((status) => `${count(counts[status] ?? 0)} ${status.replace("dead_letter", "failed")}`)
    .join(" · ");
}

/** The options that decide when a node runs, a line each. */
const rules = (node: GraphNode) =>
  [
    node.first && `First ${count(node.first)} to arrive`,
    node.deadline_ms && `Deadline ${duration(node.deadline_ms)}`,
    node.tolerate && "Tolerates failures",
    node.limit && `At most ${count(node.limit)} at a time`,
    node.finally && "Finally, at every end",
    node.quick && "Quick, may repeat",
  ].filter((rule) => typeof rule === "string");

function NodeFace({ node, start }: { node: GraphNode; start: boolean }) {
  const counts = taskCounts(node);
  const status = urgency.find((s) => counts[s]);
  const total = taskCount(node);
  const Role = node.join ? GitMerge : node.finally ? Flag : start ? Play : Circle;
  const shares: typeof counts | false = node.expected
    ? { done: node.arrived ?? 0, ready: node.expected - (node.arrived ?? 0) }
    : total > 1 && counts;
  const text = caption(node);
  return (
    <span className="node-face" data-status={status ?? (node.tasks !== undefined && !node.expected ? "idle" : "")}>
      <span className="node-name">
        {status ? <StatusIcon status={status} /> : <Role />}
        <span className="clip">{node.label || node.name}</span>
        {total > 1 && <span className="node-count">×{count(total)}</span>}
      </span>
      {text && (
        <span className="node-caption clip" title={text}>
          {text}
        </span>
      )}
      {rules(node).map((rule) => (
        <span key={rule} className="node-rule clip">
          {rule}
        </span>
      ))}
      {shares && (
        <span className="node-shares">
          {progress.map((s) => (
            <span key={s} data-status={s} style={{ flexGrow: shares[s] ?? 0 }} />
          ))}
        </span>
      )}
    </span>
  );
}

interface Props {
  graph: { start: string; nodes: GraphNode[] };
  selected: string;
  /** Gets "" when the selected node is chosen again. */
  onSelect: (node: string) => void;
}

/** A workflow's graph or, with the state of its nodes, a run's. */
export function GraphView({ graph, selected, onSelect }: Props) {
  const id = useId();
  const phone = usePhone();
  // As text, so that a change of state alone does not lay the graph out again.
  const shape = JSON.stringify({
    start: graph.start,
    edges: graph.nodes.map((n) => [n.name, n.edges]),
    extraLines: graph.nodes.map((n) => rules(n).length),
    last: graph.nodes.find((n) => n.finally)?.name,
  } satisfies Shape);
  const { width, height, corners, lines } = useMemo(() => layOut(JSON.parse(shape) as Shape, phone), [shape, phone]);

  const [frame, room = width] = useWidth();
  // A graph shrinks to fit while it stays legible. Beyond that it scrolls, unless the reader asks for all of it.
  const [whole, setWhole] = useState(false);
  const fit = Math.min(1, room / width);
  const scale = whole ? fit : Math.max(fit, 0.75);

  const nodes = new Map(graph.nodes.map((node) => [node.name, node]));
  const taken = (from: GraphNode | undefined, to: GraphNode | undefined, back: boolean) =>
    !!from?.tasks?.done && (taskCount(to) > (back ? 1 : 0) || !!to?.expected);

  return (
    <section className="graph card" aria-label="Graph">
      <div ref={frame} className="graph-frame">
        <div className="graph-extent" style={{ width: width * scale, height: height * scale }}>
          <div className="graph-canvas" style={{ width, height, scale }}>
            <svg width={width} height={height} aria-hidden>
              {["open", "taken"].map((kind) => (
                <marker
                  key={kind}
                  id={id + kind}
                  className={kind}
                  viewBox="0 0 8 8"
                  refX="7.5"
                  refY="4"
                  markerWidth="5"
                  markerHeight="5"
                  orient="auto"
                >
                  <path d="M0,0L8,4L0,8z" />
                </marker>
              ))}
              {lines.map(({ from, to, back, path }) => {
                const kind = taken(nodes.get(from), nodes.get(to), back) ? "taken" : "open";
                return (
                  <path
                    key={`${from}>${to}`}
                    d={path}
                    className={`edge ${kind}`}
                    data-back={back}
                    markerEnd={`url(#${id}${kind})`}
                  />
                );
              })}
            </svg>
            {graph.nodes.map((node) => {
              const { x: left, y: top, ...size } = corners.get(node.name) ?? {};
              return (
                <button
                  key={node.name}
                  className="node"
                  style={{ left, top, ...size }}
                  aria-pressed={node.name === selected}
                  title={node.edges.length > 0 ? `${node.name} leads to ${node.edges.join(", ")}` : node.name}
                  onClick={() => onSelect(node.name === selected ? "" : node.name)}
                >
                  <NodeFace node={node} start={node.name === graph.start} />
                </button>
              );
            })}
          </div>
        </div>
      </div>
      {fit < 0.75 && (
        <IconButton
          icon={whole ? Maximize2 : Minimize2}
          label={whole ? "Zoom in" : "Fit the graph"}
          onClick={() => setWhole(!whole)}
        />
      )}
    </section>
  );
}
