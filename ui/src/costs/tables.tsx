import { Link } from "wouter";
import { hasCode, path } from "../api/client";
import { useRun } from "../api/queries";
import type { CostRow, CostSum } from "../api/types";
import { count, dollars, words } from "../kit/format";
import type { Split, Total } from "./chart";

/** A cost that no agent reported is a dash. */
export const costOf = ({ cost_usd, sessions, unreported }: CostSum) =>
  dollars(cost_usd === 0 && unreported > 0 && unreported === sessions ? undefined : cost_usd);

function Figures({ sum }: { sum: CostSum }) {
  return (
    <>
      <td className="number">{count(sum.sessions)}</td>
      <td className="number">{costOf(sum)}</td>
    </>
  );
}

const figureHeads = (
  <>
    <th className="number">Sessions</th>
    <th className="number">Cost</th>
  </>
);

export function Totals({ totals, split }: { totals: Total[]; split: Split }) {
  return (
    <table aria-label={`Cost by ${split}`}>
      <thead>
        <tr>
          <th>{words(split)}</th>
          {figureHeads}
        </tr>
      </thead>
      <tbody>
        {totals.map((total) => (
          <tr key={total.name}>
            <td className="clip" title={total.name}>
              {total.name}
            </td>
            <Figures sum={total} />
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** The figures outlive a run, whose id may be another's by now. */
function RunName({ row: { run: id = "", run_created_at: created = "" } }: { row: CostRow }) {
  const { data, error } = useRun(id);
  if (hasCode(error, "not_found")) return `${id} (deleted)`;
  if (data && Date.parse(data.created_at) !== Date.parse(created)) return `${id} (an earlier run)`;
  return <Link href={path`/runs/${id}?tab=cost`}>{data?.title || id}</Link>;
}

export function DearestRuns({ rows }: { rows: CostRow[] }) {
  return (
    <table aria-label="Dearest runs">
      <thead>
        <tr>
          <th>Dearest runs</th>
          {figureHeads}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={JSON.stringify([row.run, row.run_created_at, row.person])}>
            <td className="clip" title={row.run}>
              <RunName row={row} />
              <div className="hint clip">{[row.workflow, row.person].filter(Boolean).join(" · ")}</div>
            </td>
            <Figures sum={row} />
          </tr>
        ))}
      </tbody>
    </table>
  );
}
