import { Ban, CircleCheck, CircleDashed, CirclePause, CircleX, Hourglass, LoaderCircle } from "lucide-react";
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
};

interface Props {
  status: (Run | Task)["status"];
}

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

export const Unregistered = () => (
  <span className="badge" data-status="waiting" title="No host serves this run's workflow">
    unregistered
  </span>
);

export const Blocked = ({ reason }: { reason: string }) => (
  <span className="badge" data-status="waiting" title={reason}>
    blocked
  </span>
);
