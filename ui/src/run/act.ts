import { navigate } from "wouter/use-browser-location";
import { call, path } from "../api/client";
import { refreshRun } from "../api/live";
import type { Acted, Run } from "../api/types";

export const runPath = (run: Run) => path`/runs/${run.id}`;

/** Carries out a verb, and shows the task that it has set going, if that is a single one. */
export async function post(run: Run, route: string, body?: object) {
  const { task_id, retried = 1 } = await call<Acted>("POST", runPath(run) + route, body);
  refreshRun(run.id);
  if (task_id && retried === 1) navigate(`${runPath(run)}?task=${task_id}`);
}
