// The bodies of the REST API, as far as the dashboard reads them.
import type { RJSFSchema } from "@rjsf/utils";

export type Schema = RJSFSchema | boolean;

export const runStatuses = ["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"] as const;
export type RunStatus = (typeof runStatuses)[number];
export const taskStatuses = ["ready", "running", "waiting", "done", "dead_letter", "cancelled"] as const;
export type TaskStatus = (typeof taskStatuses)[number];

export const hasEnded = ({ status }: { status: RunStatus | TaskStatus }) =>
  ["completed", "failed", "cancelled", "done", "dead_letter"].includes(status);

export interface Spend {
  cost_usd?: number;
  usage?: { input_tokens: number; output_tokens: number };
}

export interface Run extends Spend {
  id: string;
  workflow: string;
  title: string;
  status: RunStatus;
  workspace?: string;
  input?: unknown;
  output?: unknown;
  error?: { code: string; message: string; task_id?: string };
  unregistered: boolean;
  budget_usd?: number;
  over_budget?: boolean;
  pool?: string;
  nodes: string[];
  requests: number;
  tasks: number;
  created_at: string;
  ended_at?: string;
  temporal_url?: string;
}

export interface Task extends Spend {
  id: string;
  node: string;
  status: TaskStatus;
  attempt: number;
  error?: string;
  branch: number[];
  parent_id?: string;
  next?: string[];
  excused?: boolean;
  wakes_at?: string;
  session_count?: number;
  created_at: string;
  started_at?: string;
  ended_at?: string;
  payload?: unknown;
  result?: unknown;
  sessions?: Session[];
}

export interface Session extends Spend {
  key: string;
  attempt: number;
  agent: string;
  label?: string;
  outcome: string;
  error?: string;
  turns: number;
  duration_ms: number;
}

export interface GraphNode extends Spend {
  name: string;
  edges: string[];
  join?: boolean;
  label?: string;
  description?: string;
  file?: string;
  line?: number;
  retries: number;
  timeout_ms?: number;
  /** The fields from here on are set in a run's graph only. */
  tasks?: Partial<Record<TaskStatus, number>> | null;
  arrived?: number;
  expected?: number;
}

export interface Graph {
  version: string;
  start: string;
  nodes: GraphNode[];
}

export interface Workflow extends Graph {
  name: string;
  input_schema: Schema | null;
  pool: string;
  target: string;
  /** Only other hosts serve it. */
  remote?: boolean;
}

export interface Question {
  id: string;
  run_id: string;
  run_title?: string;
  workflow: string;
  task_id: string;
  node: string;
  prompt: string;
  mode: "text" | "confirm" | "choice" | "form" | "permission";
  options: string[] | null;
  schema: Schema;
  detail?: { input?: unknown; paths?: string[]; content?: string };
  created_at: string;
  deadline?: string;
}

export interface Pool {
  name: string;
  capacity: number;
  in_use: number;
  workflows: string[];
  queue: { run_id: string; holds: number; wants: number }[];
}

export interface LogEntry {
  time: string;
  task_id?: string;
  node?: string;
  attempt?: number;
  source: string;
  text: string;
}

export interface Chunk {
  attempt: number;
  session: string;
  agent: string;
  kind: "prompt" | "text" | "thought" | "tool_call" | "tool_result" | "notice";
  text?: string;
  tool?: string;
  input?: string;
  failed?: boolean;
  parent?: string;
}

export interface Problem {
  /** A JSON Pointer. */
  path: string;
  message: string;
}

export interface Placement {
  name: string;
  title: string;
  description?: string;
  scope: "run" | "node" | "workflow";
  node?: string;
}

export interface Panel extends Placement {
  kind: "markdown" | "key_value" | "table" | "chart" | "element";
  script_url?: string;
  element?: string;
}

export interface Action extends Placement {
  input_schema?: Schema;
  confirm?: string;
}

export interface Plugin {
  workflow: string;
  assets_version: string;
  panels: Panel[];
  actions: Action[];
}

export interface Chart {
  style: "bar" | "line";
  labels: string[];
  series: { name: string; values: number[] }[];
}

export interface PanelContent {
  markdown?: string;
  pairs?: { key: string; value: unknown }[];
  table?: { columns: string[]; rows: unknown[][] | null };
  chart?: Chart;
  data?: unknown;
}
