import {
  Ban,
  CircleAlert,
  CircleCheck,
  CircleDashed,
  CirclePause,
  CircleX,
  Hourglass,
  LoaderCircle,
} from "lucide-react";
import type { Run, Task } from "../api/types";
import { words } from "./format";

const icons = {
  queued: CircleDashed,
  ready: CircleDashed,
  running: LoaderCircle,
  waiting: Hourglass,
  paused: CirclePause,
  completed: CircleCheck,
  done: CircleCheck,
  failed: CircleX,
  dead_letter: CircleX,
  cancelled: Ban,
  tolerated: CircleAlert,
  replaced: CircleX,
};

interface Props {
  status: keyof typeof icons;
}

/** A dead letter that is no longer a failure is not drawn as one. */
export const shownStatus = ({ status, tolerated, replaced }: Task) =>
  status === "dead_letter" && tolerated ? "tolerated" : replaced ? "replaced" : status;

export function StatusIcon({ status }: Props) {
  const Icon = icons[status];
  return <Icon className="status-icon" data-status={status} role="img" aria-label={words(status)} />;
}

export function Status({ status }: Props) {
  const Icon = icons[status];
  return (
    <span className="badge status" data-status={status}>
      <Icon className="status-icon" data-status={status} />
      {words(status)}
    </span>
  );
}

const Unregistered = () => (
  <span className="badge" data-status="waiting" title="No host serves this run's workflow">
    unregistered
  </span>
);

export const Blocked = ({ reason }: { reason: string }) => (
  <span className="badge" data-status="waiting" title={reason}>
    blocked
  </span>
);

/** What a run's status leaves unsaid. */
export const RunBadges = ({ run }: { run: Run }) => (
  <>
    {run.unregistered && <Unregistered />}
    {run.blocked && <Blocked reason={run.blocked} />}
    {run.held_by && (
      <span className="badge" data-status="paused" title={`Held by run ${run.held_by}`}>
        held
      </span>
    )}
    {run.ending && (
      <span className="badge" title={`It ends as ${run.ending} once its Finally node is done`}>
        ending
      </span>
    )}
    {run.finally_error && (
      <span className="badge" data-status="waiting" title={run.finally_error}>
        Finally failed
      </span>
    )}
  </>
);

/** What a task's status leaves unsaid. */
export const TaskBadges = ({ task }: { task: Task }) => (
  <>
    {task.lost && (
      <span className="badge" title={task.error}>
        lost
      </span>
    )}
    {task.carried && (
      <span className="badge" title="The fork took this task over from its original">
        carried
      </span>
    )}
    {task.replaced && (
      <span className="badge" title="A rerun or a move has taken this task’s place">
        replaced
      </span>
    )}
    {task.tolerated && (
      <span className="badge" title="A join has gone on without this branch">
        tolerated
      </span>
    )}
  </>
);
