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

/** How a request has closed. */
export type Closed = Pick<Request, "outcome" | "closed_at" | "by" | "value">;

export type Question = Request & { schema: Schema; detail?: { input?: unknown; paths?: string[]; content?: string } };
