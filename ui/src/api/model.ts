// What the dashboard knows of the API's types beyond the OpenAPI document.
import type { RJSFSchema } from "@rjsf/utils";
import type { Node, Request, Run, RunNode, Task } from "./types";

export type Schema = RJSFSchema | boolean;

export const runStatuses: Run["status"][] = [
  "queued",
  "running",
  "waiting",
  "paused",
  "completed",
  "failed",
  "cancelled",
];
export const taskStatuses: Task["status"][] = ["ready", "running", "waiting", "done", "dead_letter", "cancelled"];

export const hasEnded = ({ status }: Run | Task) =>
  ["completed", "failed", "cancelled", "done", "dead_letter"].includes(status);

/** A node of a workflow or, with its state, of a run. */
export type GraphNode = Node & Partial<RunNode>;

type TaskCounts = Partial<Record<Task["status"] | "tolerated" | "replaced", number>>;

/** A node's tasks by state. A dead letter that is no longer a failure counts as tolerated or replaced instead. */
export function taskCounts({ tasks, tolerated = 0, replaced = 0 }: GraphNode): TaskCounts {
  return { ...tasks, dead_letter: (tasks?.dead_letter ?? 0) - tolerated - replaced, tolerated, replaced };
}

/** How a request has closed. */
export type Closed = Pick<Request, "outcome" | "closed_at" | "by" | "value">;

/** Replaces a text in a file, or all of the file if there is no old text. */
export interface FileEdit {
  path: string;
  old_text?: string;
  new_text: string;
}

/** What a permission is about. */
export interface ToolCall {
  kind?: string;
  input?: unknown;
  paths?: string[];
  content?: string;
  diffs?: FileEdit[];
}

export type Question = Request & { schema: Schema; detail?: ToolCall };
