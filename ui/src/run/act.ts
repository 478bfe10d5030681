import { navigate } from "wouter/use-browser-location";
import { call, isRefusal, path, randomId } from "../api/client";
import { refreshRun } from "../api/live";
import type { Acted, Run } from "../api/types";

export const runPath = (run: Run) => path`/runs/${run.id}`;

/** Carries out a verb. If the run's page is still open, that shows the task which it has set going, and keeps its filters. */
export async function post(run: Run, route: string, body?: object) {
  const { task_id, retried = 1 } = await call<Acted>("POST", runPath(run) + route, body).finally(() =>
    refreshRun(run.id),
  );
  if (!task_id || retried > 1 || location.pathname !== runPath(run)) return;
  const selection = new URLSearchParams(location.search);
  selection.set("task", task_id);
  selection.delete("tab");
  navigate(`${runPath(run)}?${selection.toString()}`);
}

/** Returns post for one dialog of a verb that could be carried out twice. After a lost reply, the next try has the same id. */
export function postOnce(run: Run, route: string) {
  let id = randomId();
  return (body: object) =>
    post(run, route, { ...body, id }).catch((error: unknown) => {
      if (isRefusal(error)) id = randomId();
      throw error;
    });
}
