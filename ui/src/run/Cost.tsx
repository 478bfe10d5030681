import { Coins } from "lucide-react";
import { useTotals } from "../api/queries";
import type { Manifest, Run, Spend } from "../api/types";
import { count, dollars } from "../kit/format";
import { Empty, Loaded } from "../kit/states";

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

export function Cost({ run }: { run: Run }) {
  return (
    <div className="card">
      <Loaded query={useTotals(run.id)}>{(totals) => <Totals totals={totals} />}</Loaded>
    </div>
  );
}

/** A node's row includes the children that it has called, so the rows add up to the total. */
function Totals({ totals }: { totals: Manifest }) {
  const spenders = Object.entries(totals.nodes).sort(([, a], [, b]) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0));
  // After a reset, a run pays for children that none of its tasks has called.
  const rest = spenders.reduce((usd, [, spend]) => usd - (spend.cost_usd ?? 0), totals.cost_usd ?? 0);
  return (
    <>
      {totals.cost_usd === undefined && !totals.usage ? (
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
            {spenders.map(([name, spend]) => (
              <Row key={name} name={name} spend={spend} total={totals.cost_usd} />
            ))}
            {rest > 1e-6 && <Row name="At no node" spend={{ cost_usd: rest }} total={totals.cost_usd} />}
          </tbody>
          <tfoot>
            <Row name="Total" spend={totals} />
            {totals.children && <Row name="Of that, child runs" spend={totals.children} />}
          </tfoot>
        </table>
      )}
    </>
  );
}
