import { MessageCircleQuestion } from "lucide-react";
import { Link } from "wouter";
import { path } from "../api/client";
import { hasEnded, runStatuses } from "../api/model";
import type { Run } from "../api/types";
import { dollars, plural, words } from "../kit/format";
import { RunBadges, Status } from "../kit/Status";
import { Time } from "../kit/Time";

export const statusOptions = [
  ["", "Any status"],
  ["queued,running,waiting,paused", "Open"],
  ...runStatuses.map((status) => [status, words(status)]),
];

/** Child runs are marked, unless they are those of `parent`. */
export function RunTable({ runs, parent }: { runs: Run[]; parent?: string }) {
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
                {run.parent && run.parent.run_id !== parent && (
                  <span className="badge" title={`Called by run ${run.parent.run_id}`}>
                    child
                  </span>
                )}
                {run.forked_from && (
                  <span className="badge" title={`Forked from run ${run.forked_from.run_id}`}>
                    fork at {run.forked_from.task_id}
                  </span>
                )}
                {(run.schedule ?? run.webhook) && (
                  <span className="badge" title={`Started by ${run.schedule ?? run.webhook ?? ""}`}>
                    {run.schedule ? "schedule" : "webhook"}
                  </span>
                )}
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
                <RunBadges run={run} />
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
