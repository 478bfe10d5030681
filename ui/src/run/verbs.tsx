// The operator's verbs. Each function returns those that the present state allows.
import { ArrowUpToLine, Ban, CornerUpRight, Pause, Pencil, Play, RefreshCw, RotateCcw, Trash2 } from "lucide-react";
import { navigate } from "wouter/use-browser-location";
import { call, path } from "../api/client";
import { refreshRun } from "../api/live";
import { hasEnded, type GraphNode } from "../api/model";
import type { Run, Task } from "../api/types";
import { Field, Select, type Verb } from "../kit/controls";
import { Confirm, openDialog } from "../kit/Dialog";
import { plural } from "../kit/format";
import { Notice } from "../kit/states";
import { BudgetField } from "../runs/Budget";
import { runAgain } from "../runs/NewRun";
import { post, postOnce, runPath } from "./act";
import { forkTask } from "./Fork";
import { reportKept } from "./Kept";
import { Rerun } from "./Rerun";
import { JoinAgain, retryAll, retryBranch, retrySaying, retryTask, retryTolerated } from "./retry";

const allowed = (...verbs: (Verb | false)[]) =>
  verbs.filter((verb) => !!verb).map((verb): Verb => ({ ...verb, needs: "operator" }));

export const editRun = (run: Run, label = "Edit title or budget"): Verb => ({
  label,
  icon: Pencil,
  needs: "operator",
  perform: () =>
    openDialog(
      <Confirm
        title="Edit the run"
        verb="Save"
        act={async (field) => {
          const budget = field("budget");
          await call("PATCH", runPath(run), { title: field("title"), budget_usd: budget ? Number(budget) : undefined });
          refreshRun(run.id);
        }}
      >
        <Field label="Title" name="title" defaultValue={run.title} maxLength={500} />
        <BudgetField name="budget" defaultValue={run.budget_usd} required={run.budget_usd !== undefined} />
      </Confirm>,
    ),
});

const cancelRun = (run: Run, nodes: GraphNode[]): Verb => ({
  label: "Cancel run",
  icon: Ban,
  danger: true,
  perform: () =>
    openDialog(
      <Confirm title="Cancel this run?" verb="Cancel run" danger act={() => post(run, "/cancel")}>
        <p>
          All tasks of <strong>{run.title || run.id}</strong> stop, and their questions are withdrawn.
          {!!run.children && " Its open child runs are cancelled too."}
          {nodes.some((node) => node.finally) && " Its Finally node then runs."}
        </p>
      </Confirm>,
    ),
});

const forceCancel = (run: Run): Verb => ({
  label: "Force cancel",
  icon: Ban,
  danger: true,
  perform: () =>
    openDialog(
      <Confirm
        title="Cut the Finally node short?"
        verb="Force cancel"
        danger
        act={() => post(run, "/cancel", { force: true })}
      >
        <p>
          <strong>{run.title || run.id}</strong> ends as {run.ending} now. What its Finally node has yet to do stays
          undone.
        </p>
      </Confirm>,
    ),
});

const deleteRun = (run: Run, nodes: GraphNode[]): Verb => ({
  label: "Delete run",
  icon: Trash2,
  danger: true,
  perform: () =>
    openDialog(
      <Confirm
        title="Delete this run?"
        verb="Delete run"
        danger
        act={async () => {
          await call("DELETE", runPath(run));
          navigate("/");
          refreshRun(run.id);
          reportKept(run);
        }}
      >
        <p>
          <strong>{run.title || run.id}</strong> is deleted with its history, log and transcripts
          {!!run.children && `, and with its ${plural(run.children, "child run")}`}. This cannot be undone.
        </p>
        <p>Its checkpoints go too. A worktree that holds work which is nowhere else is kept.</p>
        {!hasEnded(run) && nodes.some((node) => node.finally) && (
          <Notice tone="waiting">
            {run.ending
              ? "Its Finally node is cut short. To let it finish, wait until the run has ended."
              : "Its Finally node does not run. To let it, cancel the run first."}
          </Notice>
        )}
      </Confirm>,
    ),
});

/** `dead` says that an open run has a dead branch. */
export function runVerbs(run: Run, nodes: GraphNode[], dead: boolean): Verb[] {
  const open = !hasEnded(run) && !run.ending;
  const paused = run.status === "paused";
  return allowed(
    !!run.ending && nodes.some((node) => node.finally) && forceCancel(run),
    open && !paused && { label: "Pause", icon: Pause, perform: () => post(run, "/pause") },
    paused && !run.over_budget && !run.held_by && { label: "Resume", icon: Play, perform: () => post(run, "/resume") },
    !run.unregistered && runAgain(run),
    (dead || !!run.error?.task_id || run.status === "cancelled") && retryAll(run),
    !!run.tolerated && !run.ending && retryTolerated(run),
    editRun(run),
    open &&
      !!run.pool && {
        label: "Move to the front of the queue",
        icon: ArrowUpToLine,
        perform: () => post(run, "/position", { index: 0 }),
      },
    open && cancelRun(run, nodes),
    !run.parent && deleteRun(run, nodes),
  );
}

export function nodeVerbs(run: Run, node: GraphNode, nodes: GraphNode[]): Verb[] {
  const { tasks, finally: last } = node;
  if (run.ending || (last && !hasEnded(run))) return [];
  return allowed(
    !!(tasks?.done || tasks?.dead_letter || tasks?.cancelled) && {
      label: "Rerun node",
      icon: RefreshCw,
      perform: () => openDialog(<Rerun run={run} node={node} joins={nodes.some(({ join }) => join)} />),
    },
  );
}

export function taskVerbs(run: Run, task: Task, nodes: GraphNode[]): Verb[] {
  const route = path`/tasks/${task.id}`;
  const last = nodes.some((node) => node.finally && node.name === task.node);
  const fork = !last && !run.unregistered && forkTask(run, task);
  if (run.ending || (last && !hasEnded(run))) return allowed(fork);
  const inBranch = task.branch.length > 0;
  const targets = nodes.filter((node) => !node.join && !node.finally);
  return allowed(
    hasEnded(task) &&
      task.status !== "done" &&
      (inBranch && task.excused ? retryBranch(run, task) : retryTask(run, task.id)),
    hasEnded(task) &&
      task.status !== "done" &&
      task.sessions?.at(-1)?.attempt === task.attempt &&
      retrySaying(run, task),
    task.status === "dead_letter" &&
      !!task.error?.includes("--accept-loss") && {
        label: "Retry and accept the loss",
        icon: RotateCcw,
        perform: () =>
          openDialog(
            <Confirm
              title={`Retry task ${task.id} without these fields?`}
              verb="Retry"
              danger
              act={() => post(run, `${route}/retry`, { accept_loss: true })}
            >
              <p>{task.error}</p>
              {inBranch && task.excused && <JoinAgain />}
            </Confirm>,
          ),
      },
    !!task.limited_until && retryTask(run, task.id, "Try now"),
    fork,
    !last && {
      label: "Move",
      icon: CornerUpRight,
      perform() {
        const move = postOnce(run, `${route}/move`);
        openDialog(
          <Confirm title={`Move task ${task.id}?`} verb="Move task" act={(field) => move({ node: field("node") })}>
            <p>Its payload goes to a new task at another node.{!hasEnded(task) && " This task is stopped."}</p>
            {inBranch && hasEnded(task) && <JoinAgain />}
            <Select label="Node" name="node" required>
              <option value="">Choose one</option>
              {targets.map((node) => (
                <option key={node.name}>{node.name}</option>
              ))}
            </Select>
          </Confirm>,
        );
      },
    },
    !hasEnded(task) && {
      label: "Cancel task",
      icon: Ban,
      perform: () =>
        openDialog(
          <Confirm title={`Cancel task ${task.id}?`} verb="Cancel task" danger act={() => post(run, `${route}/cancel`)}>
            <p>Its work at {task.node} stops, and the other branches go on. It can be retried later.</p>
          </Confirm>,
        ),
    },
  );
}
