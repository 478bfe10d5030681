import { Link } from "wouter";
import { hasCode, path } from "../api/client";
import { useRun } from "../api/queries";
import type { Parent } from "../api/types";

/** A link to a run of which only the id is at hand. It shows the title once that has been read. */
export function RunLink({ id, className }: { id: string; className?: string }) {
  return (
    <Link className={className} href={path`/runs/${id}`}>
      {useRun(id).data?.title || id}
    </Link>
  );
}

/** Links to a task of another run, and to that run, unless it has been deleted. */
export function TaskLink({ to: { run_id, task_id } }: { to: Parent }) {
  const gone = hasCode(useRun(run_id).error, "not_found");
  if (gone) return `${run_id}${task_id && `, task ${task_id}`} (deleted)`;
  return (
    <>
      <RunLink id={run_id} />
      {task_id && (
        <>
          , <Link href={path`/runs/${run_id}?task=${task_id}`}>task {task_id}</Link>
        </>
      )}
    </>
  );
}
