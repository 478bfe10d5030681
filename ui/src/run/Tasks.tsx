import { Bot, FileDiff, ListX, Workflow } from "lucide-react";
import { useEffect, useMemo, useRef } from "react";
import { Link } from "wouter";
import { useTasks } from "../api/queries";
import { taskStatuses, type GraphNode } from "../api/model";
import type { Run, Task } from "../api/types";
import { Filter, VerbButton } from "../kit/controls";
import { useNow, useSelection } from "../kit/environment";
import { plural, words } from "../kit/format";
import { LongList } from "../kit/LongList";
import { Empty, Loaded } from "../kit/states";
import { Blocked, shownStatus, StatusIcon, TaskBadges } from "../kit/Status";
import { Elapsed } from "../kit/Time";
import { actionVerbs } from "../plugins/actions";
import { NodePanels } from "../plugins/Panel";
import { usePlugin } from "../plugins/plugin";
import { TaskDetail } from "./TaskDetail";
import { nodeVerbs } from "./verbs";

const statusOptions = [["", "Any status"], ...taskStatuses.map((status) => [status, words(status)])];

/** A run's tasks, beside the one that is selected. */
export function Tasks({ run, nodes }: { run: Run; nodes: GraphNode[] }) {
  const { get, set } = useSelection();
  const filter = { node: get("node"), status: get("status") };
  const selected = get("task");
  const query = useTasks(run.id, filter);
  const plugin = usePlugin(run.workflow);
  const node = nodes.find((n) => n.name === filter.node);
  const place = { scope: "node", run: run.id, node: filter.node } as const;
  const more = query.hasNextPage && !query.isFetching && !query.isError;
  // A link may lead to a task on a page that has yet to be read.
  const beyond = more && Number(selected.slice(1)) > Number(query.data?.at(-1)?.id.slice(1));
  const { fetchNextPage } = query;
  useEffect(() => {
    if (beyond) void fetchNextPage();
  }, [beyond, fetchNextPage, query.data]);
  const nodeOptions = [["", "All nodes"], ...nodes.map(({ name }) => [name])];
  const choose = (param: string) => (value: string) => set({ [param]: value, task: "" }, true);

  return (
    <>
      <div className="filters">
        <Filter label="Node" value={filter.node} options={nodeOptions} onChoose={choose("node")} />
        <Filter label="Task status" value={filter.status} options={statusOptions} onChoose={choose("status")} />
        {node &&
          [...nodeVerbs(run, node, nodes), ...actionVerbs(plugin, place)].map((verb, i) => (
            <VerbButton key={i} verb={verb} />
          ))}
        {query.data && (
          <span className="muted tally">
            {plural(query.data.length, "task")}
            {query.hasNextPage && ", and more below"}
          </span>
        )}
      </div>
      <NodePanels plugin={plugin} place={place} />
      <div className="split" data-selected={!!selected}>
        <div className="card task-list">
          <Loaded query={query}>
            {(tasks) =>
              tasks.length === 0 && !query.hasNextPage ? (
                <Empty icon={ListX} title="No tasks match" />
              ) : (
                <TaskList
                  run={run}
                  tasks={tasks}
                  belowGraph={nodes.length > 0}
                  onNearEnd={more ? () => void fetchNextPage() : undefined}
                />
              )
            }
          </Loaded>
        </div>
        {selected && <TaskDetail key={selected} run={run} id={selected} nodes={nodes} />}
      </div>
    </>
  );
}

interface TaskListProps {
  run: Run;
  tasks: Task[];
  /** Whether the graph has been drawn, which moves the list down. */
  belowGraph: boolean;
  onNearEnd: (() => void) | undefined;
}

function TaskList({ run, tasks, belowGraph, onNearEnd }: TaskListProps) {
  const { get, href } = useSelection();
  const now = useNow();
  const origin = Date.parse(run.created_at);
  // The server's clock may be ahead of this one.
  const newest = useMemo(
    () => tasks.reduce((t, task) => Math.max(t, Date.parse(task.ended_at ?? task.created_at)), 0),
    [tasks],
  );
  const end = Math.max(run.ended_at ? Date.parse(run.ended_at) : now, newest, origin + 1);
  const share = (at: string | undefined) => (100 * ((at ? Date.parse(at) : end) - origin)) / (end - origin);
  // The list may reach below the window, so the page scrolls too, once for each task that is selected.
  const revealed = useRef("");
  function reveal(row: HTMLElement | null) {
    if (!row || !belowGraph || revealed.current === get("task")) return;
    revealed.current = get("task");
    requestAnimationFrame(() => row.scrollIntoView({ block: "nearest" }));
  }

  return (
    <LongList
      label="Tasks"
      items={tasks}
      rowHeight={36}
      reveal={tasks.findIndex(({ id }) => id === get("task"))}
      onNearEnd={onNearEnd}
    >
      {(task) => {
        const from = task.started_at ?? task.created_at;
        const current = task.id === get("task");
        return (
          <Link
            className="task"
            href={href({ task: task.id })}
            aria-current={current}
            ref={current ? reveal : undefined}
            data-row
          >
            <StatusIcon status={shownStatus(task)} />
            <span className="row task-name">
              <span className="clip">{task.node}</span>
              {task.branch.length > 0 && <span className="muted">#{task.branch.join(".")}</span>}
              <span className="muted">{task.id}</span>
              {!!task.session_count && <Bot className="muted" role="img" aria-label="with an agent" />}
              {task.changed && <FileDiff className="muted" role="img" aria-label="changed files" />}
              {!!task.children?.length && <Workflow className="muted" role="img" aria-label="with a child run" />}
              {task.attempt > 1 && <span className="badge">attempt {task.attempt}</span>}
              {task.blocked && <Blocked reason={task.blocked} />}
              <TaskBadges task={task} />
              {task.awaits && (
                <span className="badge awaits" data-status="waiting" title={task.awaits}>
                  <span className="clip">awaits {task.awaits}</span>
                </span>
              )}
              {task.preview && (
                <span className="clip muted task-preview" title={task.preview}>
                  {task.preview}
                </span>
              )}
            </span>
            <span className="track">
              <span
                data-status={shownStatus(task)}
                style={{ left: `${share(from)}%`, width: `${share(task.ended_at) - share(from)}%` }}
              />
            </span>
            <span className="task-time">
              {task.started_at ? <Elapsed from={from} to={task.ended_at} less={task.dead_ms} /> : "–"}
            </span>
          </Link>
        );
      }}
    </LongList>
  );
}
