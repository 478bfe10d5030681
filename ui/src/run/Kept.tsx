import { toast } from "sonner";
import { get, search } from "../api/client";
import type { Run, Worktree, WorktreeList } from "../api/types";
import { visible } from "../kit/visible";
import { Facts } from "../kit/controls";
import { closeDialog, Dialog, hasDialog, openDialog } from "../kit/Dialog";
import { plural } from "../kit/format";

const mostShown = 50;

/** Says which worktrees a run has left behind now that it is deleted, if any. */
export function reportKept(run: Run) {
  const warn = (text: string) =>
    toast.warning(`${text} trellis worktrees lists them.`, { duration: Infinity, closeButton: true });
  get<WorktreeList>(`/worktrees${search({ run: run.id })}`).then(
    ({ worktrees }) => {
      if (worktrees.length === 0) return;
      // Another dialog may hold what has been typed since.
      if (hasDialog()) warn(`The deleted run has left ${plural(worktrees.length, "worktree")}.`);
      else openDialog(<Kept run={run} worktrees={worktrees} />);
    },
    (error: unknown) => warn(`The run is deleted, but may have left worktrees. (${String(error)})`),
  );
}

function Kept({ run, worktrees }: { run: Run; worktrees: Worktree[] }) {
  return (
    <Dialog title={`The run is deleted, and ${plural(worktrees.length, "worktree")} kept`}>
      {worktrees.slice(0, mostShown).map(({ path, branch, holds }) => (
        <div key={path} className="card padded">
          <Facts
            className="pairs"
            facts={[
              ["Path", <code>{visible(path)}</code>],
              ["Branch", branch && <code>{visible(branch)}</code>],
              ["Holds", holds ?? "Nothing that is not elsewhere, but it could not be removed."],
            ]}
          />
        </div>
      ))}
      {worktrees.length > mostShown && (
        <p>
          <code>trellis worktrees</code> lists the rest.
        </p>
      )}
      <p>
        Merge what you want to keep. <code>trellis worktrees rm {run.id}</code> then removes them.
      </p>
      <div className="buttons end">
        <button className="button primary" onClick={closeDialog}>
          Done
        </button>
      </div>
    </Dialog>
  );
}
