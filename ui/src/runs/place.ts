import type { Run } from "../api/types";

/** Where a repository has the worktrees of runs, each in a directory of its own. */
export const worktreesDir = "/.trellis-work/";

export interface Place {
  workspace: string;
  worktree: boolean;
}

/** Where a run like this one belongs. For one in a worktree, that is a new worktree of the same repository. */
export function placeOf({ workspace = "", branch }: Pick<Run, "workspace" | "branch">): Place {
  const [top = "", ...inner] = workspace.split(worktreesDir);
  const within = inner.at(-1);
  if (within === undefined) return branch ? { workspace: "", worktree: true } : { workspace, worktree: false };
  return { workspace: [top, ...within.split("/").slice(1)].join("/"), worktree: true };
}
