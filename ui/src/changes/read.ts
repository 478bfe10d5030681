import { get, path, search } from "../api/client";
import type { Diff } from "../api/types";

/** Whose changes are meant. An empty task is the whole run, and an empty dir leaves the choice to the host. */
export interface Scope {
  run: string;
  task: string;
  dir: string;
}

export const readDiff = ({ run, task, dir }: Scope, query: Record<string, string>) =>
  get<Diff>(path`/runs/${run}/diff` + search({ task, dir, ...query }));
