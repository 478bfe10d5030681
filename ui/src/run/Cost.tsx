import { Coins } from "lucide-react";
import type { GraphNode } from "../api/model";
import type { Run, Spend } from "../api/types";
import { count, dollars } from "../kit/format";
import { Empty } from "../kit/states";

function Row({ name, spend: { cost_usd, usage }, total }: { name: string; spend: Spend; total?: number | undefined }) {
  return (
    <tr>
      <th scope="row">{name}</th>
      <td className="share">
        {!!total && (
          <span className="track">
            <span data-status="done" style={{ left: 0, width: `${(100 * (cost_usd ?? 0)) / total}%` }} />
          </span>
        )}
      </td>
      <td className="number">{usage ? count(usage.input_tokens) : "–"}</td>
      <td className="number">{usage ? count(usage.output_tokens) : "–"}</td>
      <td className="number">{dollars(cost_usd)}</td>
    </tr>
  );
}

export function Cost({ run, nodes }: { run: Run; nodes: GraphNode[] }) {
  const spenders = nodes
    .filter((n) => n.cost_usd !== undefined || n.usage)
    .sort((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0));
  return (
    <div className="card">
      {run.cost_usd === undefined && !run.usage ? (
        <Empty icon={Coins} title="No agent has reported a cost" />
      ) : (
        <table>
          <thead>
            <tr>
              <th>Node</th>
              <th className="share">Share</th>
              <th className="number">Tokens in</th>
              <th className="number">Tokens out</th>
              <th className="number">Cost</th>
            </tr>
          </thead>
          <tbody>
            {spenders.map((node) => (
              <Row key={node.name} name={node.name} spend={node} total={run.cost_usd} />
            ))}
          </tbody>
          <tfoot>
            <Row name="Total" spend={run} />
          </tfoot>
        </table>
      )}
    </div>
  );
}
