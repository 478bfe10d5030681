import { MessageCircleQuestion } from "lucide-react";
import { Link } from "wouter";
import { path } from "../api/client";
import { hasEnded } from "../api/model";
import type { Run } from "../api/types";
import { dollars, plural } from "../kit/format";
import { Blocked, Status, Unregistered } from "../kit/Status";
import { Time } from "../kit/Time";

export function RunTable({ runs }: { runs: Run[] }) {
  return (
    <table className="runs">
      <thead>
        <tr>
          <th className="run-status">Status</th>
          <th>Run</th>
          <th className="run-workflow">Workflow</th>
          <th className="run-nodes">Now at</th>
          <th className="run-cost">Cost</th>
          <th className="run-age">Started</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.id}>
            <td className="run-status">
              <Status status={run.status} />
            </td>
            <td className="run-name">
              <div className="row">
                <Link href={path`/runs/${run.id}`} className="clip" title={run.id} data-row>
                  {run.title || run.id}
                </Link>
                {run.requests > 0 && (
                  <span
                    className="badge"
                    data-status="waiting"
                    role="img"
                    aria-label={plural(run.requests, "open question")}
                  >
                    <MessageCircleQuestion /> {run.requests}
                  </span>
                )}
                {run.unregistered && <Unregistered />}
                {run.blocked && <Blocked reason={run.blocked} />}
              </div>
            </td>
            <td className="run-workflow clip">{run.workflow}</td>
            <td className="run-nodes clip">
              {hasEnded(run) ? run.error?.message : (run.blocked ?? run.nodes.join(", "))}
            </td>
            <td className="run-cost" data-absent={run.cost_usd === undefined}>
              {dollars(run.cost_usd)}
            </td>
            <td className="run-age">
              <Time at={run.created_at} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
