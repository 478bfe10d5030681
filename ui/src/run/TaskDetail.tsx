import { X } from "lucide-react";
import { Link } from "wouter";
import { useLog, useTask } from "../api/queries";
import type { GraphNode } from "../api/model";
import type { Run, Task } from "../api/types";
import { Changes } from "../changes/Changes";
import { Value } from "../kit/Code";
import { Facts, Tabs, VerbButton } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { dollars, duration, plural } from "../kit/format";
import { LongList } from "../kit/LongList";
import { Loaded, Notice } from "../kit/states";
import { Status, TaskBadges } from "../kit/Status";
import { Elapsed, Time } from "../kit/Time";
import { TaskLink } from "../runs/RunLink";
import { TaskChildren } from "./Children";
import { LogLine } from "./Log";
import { Signal } from "./Signal";
import { Transcript } from "./Transcript";
import { taskVerbs } from "./verbs";

function reveal(heading: HTMLElement | null) {
  heading?.scrollIntoView({ block: "nearest" });
}

export function TaskDetail({ run, id, nodes }: { run: Run; id: string; nodes: GraphNode[] }) {
  const { href } = useSelection();
  const query = useTask(run.id, id);
  const task = query.data;
  return (
    <section className="card padded stack task-detail" aria-label={`Task ${id}`}>
      <div className="row wrap" ref={reveal}>
        <h2 className="clip">
          {task?.node} <span className="muted">{id}</span>
        </h2>
        {task && <Status status={task.status} />}
        {task && <TaskBadges task={task} />}
        <div className="buttons end grow task-verbs">
          {task && taskVerbs(run, task, nodes).map((verb) => <VerbButton key={verb.label} verb={verb} />)}
        </div>
        <Link className="button quiet icon task-close" href={href({ task: "" })} aria-label="Close the task">
          <X />
        </Link>
      </div>
      <Loaded query={query}>
        {(task) => (
          <>
            {task.blocked && <Notice tone="waiting">The task is blocked, and waits: {task.blocked}</Notice>}
            {task.carried && run.forked_from && (
              <Notice tone="neutral">
                This task was carried over, and did not run again. Its transcript and its log are in{" "}
                <TaskLink to={{ run_id: run.forked_from.run_id, task_id: task.id }} />.
              </Notice>
            )}
            <Trouble task={task} />
            <Signal run={run} task={task} />
            <TaskChildren task={task} />
            <Tabs
              label="Views of the task"
              param="view"
              tabs={[
                ...(task.session_count && !task.carried
                  ? [{ id: "transcript", label: "Transcript", content: <Transcript run={run.id} task={task} /> }]
                  : []),
                { id: "values", label: "Details", content: <Details task={task} /> },
                { id: "changes", label: "Changes", content: <Changes run={run.id} task={task.id} /> },
                ...(task.carried
                  ? []
                  : [{ id: "attempts", label: "Attempts", content: <Attempts run={run} task={task} /> }]),
              ]}
            />
          </>
        )}
      </Loaded>
    </section>
  );
}

function Trouble({ task }: { task: Task }) {
  if (task.lost) return <Notice tone="neutral">This branch was cancelled, which is no failure: {task.error}</Notice>;
  if (!task.error) return null;
  return (
    <Notice tone={task.status === "dead_letter" ? "failed" : "waiting"}>
      <span className="long-error" tabIndex={0}>
        {task.error}
      </span>
      {task.tolerated
        ? "A join has tolerated this, and gone on without the branch."
        : task.excused && "This does not fail the run."}
    </Notice>
  );
}

function Details({ task }: { task: Task }) {
  const { href } = useSelection();
  return (
    <>
      <Facts
        facts={[
          ["Started", task.started_at && <Time at={task.started_at} />],
          ["Duration", task.started_at && <Elapsed from={task.started_at} to={task.ended_at} less={task.dead_ms} />],
          ["Continues", task.wakes_at && !task.awaits && <Time at={task.wakes_at} future />],
          [task.children ? "Cost with children" : "Cost", task.cost_usd !== undefined && dollars(task.cost_usd)],
          ["Branch", task.branch.join(".")],
          ["Previous task", task.parent_id && <Link href={href({ task: task.parent_id })}>{task.parent_id}</Link>],
          ["Next nodes", task.next?.join(", ")],
        ]}
      />
      {task.payload !== undefined && <Value label="Payload" value={task.payload} />}
      {task.result !== undefined && <Value label="Result" value={task.result} />}
    </>
  );
}

/** Each attempt with its agent sessions and its lines of the work log, which say how it failed. */
function Attempts({ run, task }: { run: Run; task: Task }) {
  return (
    <Loaded query={useLog(run)}>
      {(log) => {
        const own = log.filter((entry) => entry.task_id === task.id);
        const last = own.reduce((n, entry) => Math.max(n, entry.attempt ?? 0), task.attempt);
        const rows = Array.from({ length: last }, (_, i) => i + 1).flatMap((n) => [
          <h3 className="attempt row">
            Attempt {n} {n === last ? <Status status={task.status} /> : <span className="badge">Superseded</span>}
          </h3>,
          ...(task.sessions ?? [])
            .filter((session) => session.attempt === n)
            .map((s) => (
              <p className="session">
                <strong>{s.label ?? s.agent}</strong> · {s.outcome} · {plural(s.turns, "turn")} ·{" "}
                {duration(s.duration_ms)}
                {s.cost_usd !== undefined && ` · ${dollars(s.cost_usd)}`}
                {s.error && ` · ${s.error}`}
              </p>
            )),
          ...own.filter((entry) => (entry.attempt ?? last) === n).map((entry) => <LogLine entry={entry} />),
        ]);
        return (
          <LongList label="Attempts" items={rows} rowHeight={32}>
            {(row) => row}
          </LongList>
        );
      }}
    </Loaded>
  );
}
