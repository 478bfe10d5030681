import { Link } from "wouter";
import type { Run } from "../api/types";
import { VerbButton } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { dollars, plural } from "../kit/format";
import { Notice } from "../kit/states";
import { Time } from "../kit/Time";
import { RunLink } from "../runs/RunLink";
import { retryAll, retryTask, retryTolerated } from "./retry";
import { editRun } from "./verbs";

/** What holds a run up or has gone wrong in it, each with its remedy. `dead` says that an open run has a dead branch. */
export function Notices({ run, dead, hasFinally }: { run: Run; dead: boolean; hasFinally: boolean }) {
  const { href } = useSelection();
  const failed = run.error?.task_id;
  return (
    <>
      {run.error && (
        <Notice
          tone="failed"
          action={
            failed && (
              <div className="buttons">
                <VerbButton verb={retryTask(run, failed, `Retry task ${failed}`)} />
                <VerbButton verb={retryAll(run)} />
              </div>
            )
          }
        >
          <span className="long-error" tabIndex={0}>
            {failed && (
              <>
                <Link href={href({ tab: "", node: "", status: "", task: failed })}>Task {failed}</Link>,{" "}
              </>
            )}
            {run.error.message}
          </span>
        </Notice>
      )}
      {dead && (
        <Notice tone="waiting" action={<VerbButton verb={retryAll(run)} />}>
          A branch has died, while the others go on.
        </Notice>
      )}
      {run.ending && hasFinally && (
        <Notice tone="neutral">The run ends as {run.ending} once its Finally node is done.</Notice>
      )}
      {run.finally_error && (
        <Notice tone="waiting">The Finally node did not finish, which changes no outcome: {run.finally_error}</Notice>
      )}
      {!!run.tolerated && (
        <Notice tone="neutral" action={!run.ending && <VerbButton verb={retryTolerated(run)} />}>
          A join has tolerated {plural(run.tolerated, "dead task")}.
        </Notice>
      )}
      {run.held_by && (
        <Notice tone="waiting">
          The run is held by <RunLink id={run.held_by} />, which is paused or has spent its budget.
        </Notice>
      )}
      {run.blocked && <Notice tone="waiting">The run is blocked, and waits: {run.blocked}</Notice>}
      {run.limited_until && (
        <Notice tone="waiting">
          An agent has met a usage limit, and goes on <Time at={run.limited_until} future />.
        </Notice>
      )}
      {run.over_budget && (
        <Notice tone="waiting" action={<VerbButton verb={editRun(run, "Raise the budget")} />}>
          The run is paused, because it has spent its budget of {dollars(run.budget_usd)}.
        </Notice>
      )}
      {run.unregistered && (
        <Notice tone="waiting">
          No host serves {run.workflow}. Its tasks continue once it is added to the <Link href="/library">library</Link>
          .
        </Notice>
      )}
    </>
  );
}
