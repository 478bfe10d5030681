// Code generated from the OpenAPI document by npm run api-types. DO NOT EDIT.
export type Acted = {
  id: string;
  workflow: string;
  version: string;
  title: string;
  status: "queued" | "running" | "waiting" | "paused" | "completed" | "failed" | "cancelled";
  workspace?: string;
  input?: unknown;
  output?: unknown;
  error?: Failure;
  unregistered: boolean;
  cost_usd?: number;
  usage?: Usage;
  budget_usd?: number;
  over_budget?: boolean;
  pool?: string;
  nodes: string[];
  requests: number;
  tasks: number;
  created_at: string;
  ended_at?: string;
  temporal_url?: string;
  task_id?: string;
};
export type Action = {
  name: string;
  title: string;
  description?: string;
  scope: "run" | "node" | "workflow";
  node?: string;
  input_schema?: unknown;
  confirm?: string;
};
export type Answer = { value: unknown };
export type Answered = { id: string; run_id: string };
export type Capacity = { capacity: number };
export type Chart = { style: "bar" | "line"; labels: string[]; series: Series[] };
export type Chunk = {
  time: string;
  attempt: number;
  session: string;
  agent: string;
  kind: "prompt" | "text" | "thought" | "tool_call" | "tool_result" | "notice";
  text?: string;
  tool?: string;
  input?: string;
  failed?: boolean;
  parent?: string;
};
export type Edit = { title?: string | null; budget_usd?: number | null };
export type Error = {
  error: string;
  code:
    | "bad_request"
    | "conflict"
    | "forbidden"
    | "internal"
    | "invalid"
    | "invalid_answer"
    | "invalid_input"
    | "method_not_allowed"
    | "not_found"
    | "plugin_failed"
    | "too_large"
    | "unauthorized"
    | "unavailable"
    | "workflow_load_failed";
  stage?: string;
  detail?: string;
  problems?: Problem[];
};
export type Event = {
  id: string;
  type: "run" | "task" | "request" | "pool" | "workflow" | "resync";
  run_id?: string;
  node?: string;
  request_id?: string;
  workflow?: string;
  pool?: string;
  status?: string;
};
export type Failure = { code: string; message: string; task_id?: string };
export type Health = { ok: boolean; version: string; temporal: Temporal };
export type Invocation = { run_id?: string | null; input?: unknown };
export type Invoked = { message: string };
export type Log = { entries: LogEntry[]; next_page_token: string; cursor: string };
export type LogEntry = {
  time: string;
  task_id?: string;
  node?: string;
  attempt?: number;
  source: "body" | "agent" | "person" | "engine";
  text: string;
};
export type Manifest = {
  run_id: string;
  workflow: string;
  sessions: Session[];
  nodes: { [key: string]: Spend };
  cost_usd?: number;
  usage?: Usage;
  budget_usd?: number;
  next_page_token: string;
};
export type Node = {
  name: string;
  edges: string[];
  join?: boolean;
  tolerate?: boolean;
  may_fan_out?: boolean;
  retries: number;
  timeout_ms?: number;
  priority?: number;
  label?: string;
  description?: string;
  file?: string;
  line?: number;
};
export type NodeChoice = { node: string };
export type Pair = { key: string; value: unknown };
export type Panel = {
  name: string;
  title: string;
  description?: string;
  scope: "run" | "node" | "workflow";
  node?: string;
  kind: "markdown" | "key_value" | "table" | "chart" | "element";
  script_url?: string;
  element?: string;
};
export type PanelContent = {
  kind: "markdown" | "key_value" | "table" | "chart" | "element";
  markdown?: string;
  pairs?: Pair[];
  table?: Table;
  chart?: Chart;
  data?: unknown;
};
export type Plugin = {
  workflow: string;
  version: string;
  assets_version: string;
  panels: Panel[];
  actions: Action[];
  routes: string[];
  events: string[];
};
export type PluginList = { plugins: Plugin[] };
export type Pool = { name: string; capacity: number; in_use: number; workflows: string[]; queue: QueueEntry[] };
export type PoolList = { pools: Pool[] };
export type Position = { index: number };
export type Problem = { path: string; message: string };
export type QueueEntry = { run_id: string; holds: number; wants: number };
export type Registration = { target?: string | null; pool?: string | null; persist?: boolean | null };
export type Removed = { task_ids: string[]; run_ids: string[] };
export type Request = {
  id: string;
  run_id: string;
  run_title?: string;
  workflow: string;
  task_id: string;
  node: string;
  prompt: string;
  mode: "text" | "confirm" | "choice" | "form" | "permission";
  options: string[];
  schema: unknown;
  detail?: unknown;
  session?: string;
  created_at: string;
  deadline?: string;
};
export type RequestList = { requests: Request[]; next_page_token: string };
export type Run = {
  id: string;
  workflow: string;
  version: string;
  title: string;
  status: "queued" | "running" | "waiting" | "paused" | "completed" | "failed" | "cancelled";
  workspace?: string;
  input?: unknown;
  output?: unknown;
  error?: Failure;
  unregistered: boolean;
  cost_usd?: number;
  usage?: Usage;
  budget_usd?: number;
  over_budget?: boolean;
  pool?: string;
  nodes: string[];
  requests: number;
  tasks: number;
  created_at: string;
  ended_at?: string;
  temporal_url?: string;
};
export type RunGraph = { workflow: string; version: string; start: string; nodes: RunNode[] };
export type RunList = { runs: Run[]; next_page_token: string };
export type RunNode = {
  name: string;
  edges: string[];
  join?: boolean;
  tolerate?: boolean;
  may_fan_out?: boolean;
  retries: number;
  timeout_ms?: number;
  priority?: number;
  label?: string;
  description?: string;
  file?: string;
  line?: number;
  tasks: { [key: string]: number };
  last_task_id?: string;
  arrived?: number;
  expected?: number;
  cost_usd?: number;
  usage?: Usage;
};
export type Series = { name: string; values: number[] };
export type Session = {
  key: string;
  task_id: string;
  node: string;
  attempt: number;
  agent: string;
  label?: string;
  profile?: string;
  session_id?: string;
  outcome: "pending" | "running" | "waiting" | "ok" | "failed" | "cancelled";
  error?: string;
  turns: number;
  interruptions?: number;
  cost_usd?: number;
  usage?: Usage;
  duration_ms: number;
  created_at: string;
};
export type SignIn = { token: string };
export type Source = { files: SourceFile[] };
export type SourceFile = { path: string; text: string };
export type Spend = { cost_usd?: number; usage?: Usage };
export type Submission = {
  input?: unknown;
  title?: string | null;
  workspace?: string | null;
  id?: string | null;
  budget_usd?: number | null;
  fresh?: boolean | null;
};
export type Table = { columns: string[]; rows: unknown[][] };
export type Task = {
  id: string;
  node: string;
  status: "ready" | "running" | "waiting" | "done" | "dead_letter" | "cancelled";
  attempt: number;
  error?: string;
  branch: number[];
  parent_id?: string;
  next?: string[];
  excused?: boolean;
  late?: boolean;
  wakes_at?: string;
  session_count?: number;
  cost_usd?: number;
  usage?: Usage;
  created_at: string;
  started_at?: string;
  ended_at?: string;
  payload?: unknown;
  result?: unknown;
  sessions?: Session[];
};
export type TaskList = { tasks: Task[]; next_page_token: string };
export type Temporal = { address: string; namespace: string; ui: string };
export type Usage = {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens?: number;
  cache_write_tokens?: number;
};
export type Workflow = {
  name: string;
  version: string;
  start: string;
  nodes: Node[];
  input_schema: unknown;
  pool: string;
  target: string;
  remote?: boolean;
};
export type WorkflowList = { workflows: Workflow[] };
