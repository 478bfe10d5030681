import { useEffect } from "react";
import { useVisible } from "../kit/environment";
import { createStore } from "../kit/store";
import { cache, refresh } from "./cache";
import { readCaller } from "./client";
import { listen } from "./stream";
import type { Question } from "./model";
import type { Event } from "./types";

export const connection = createStore<"connecting" | "live" | "lost">("connecting");

// Each part is refreshed by itself, so that a slow plugin holds up nothing else.
const parts = [
  "runs",
  "run",
  "questions",
  "closed-questions",
  "workflows",
  "pools",
  "plugins",
  "panel",
  "workflow-panel",
  "health",
];

export function refreshAll() {
  for (const part of parts) refresh(part);
}

export function refreshRun(id: string) {
  refresh("runs");
  refresh("run", id);
  refresh("panel", id);
  refresh("closed-questions", id);
  // A question that was opened before the host began to watch its run closes without an event of its own.
  const queryKey = ["questions"];
  const asks = cache
    .getQueriesData<Question[]>({ queryKey, type: "active" })
    .some(([, all]) => all?.some((q) => q.run_id === id));
  if (asks || cache.isFetching({ queryKey }) > 0) refresh("questions");
}

function apply({ type, run_id: run = "", workflow = "" }: Event) {
  switch (type) {
    case "run":
      refresh("workflow-panel", workflow);
      refreshRun(run);
      break;
    case "task":
      refreshRun(run);
      break;
    case "request":
      refresh("questions");
      refresh("closed-questions");
      refreshRun(run);
      break;
    case "pool":
      refresh("pools");
      break;
    case "workflow":
    case "resync":
      refreshAll();
  }
}

const follow = (signal: AbortSignal) =>
  listen(signal, {
    route: () => "/events",
    onOpen() {
      connection.set("live");
      refreshAll();
      void cache.invalidateQueries({ predicate: ({ state }) => state.status === "error" });
      // A host that has restarted may give another role.
      readCaller().catch(() => null);
    },
    onEvent: ({ data }) => apply(JSON.parse(data) as Event),
    onBreak: () => connection.set("lost"),
  });

/**
 * Keeps the cache current. A browser gives all its tabs six connections to a host, so of the hidden tabs
 * only one listens, and the others look into the inbox now and then.
 */
export function useLive() {
  const visible = useVisible();
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    if (visible) {
      void follow(signal);
    } else {
      const poll = setInterval(() => refresh("questions"), 20_000);
      signal.addEventListener("abort", () => clearInterval(poll));
      // The request is rejected when the tab is shown before its turn.
      if (isSecureContext)
        navigator.locks.request("trellis.events", { signal }, () => follow(signal)).catch(() => null);
    }
    return () => stop.abort();
  }, [visible]);
}
