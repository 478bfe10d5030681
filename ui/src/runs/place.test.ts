import { expect, test } from "vitest";
import { placeOf } from "./place";

test.each([
  [{ workspace: "/r/web" }, "/r/web", false],
  [{ workspace: "/r/.trellis-work/k3", branch: "b" }, "/r", true],
  [{ workspace: "/r/.trellis-work/k3/web/app", branch: "b" }, "/r/web/app", true],
  // A child, or a fork in place, has no branch of its own.
  [{ workspace: "/r/.trellis-work/k3/web" }, "/r/web", true],
  [{ workspace: "/r/.trellis-work/k3/.trellis-work/m7/web", branch: "b" }, "/r/web", true],
])("%o is run again in %s", (run, workspace, worktree) => expect(placeOf(run)).toEqual({ workspace, worktree }));
