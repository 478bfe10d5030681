import { ExternalLink, SearchX } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { hasCode, path } from "../api/client";
import { hasEnded, type GraphNode } from "../api/model";
import { useQuestions, useRun, useRunGraph, useTasks } from "../api/queries";
import type { Run } from "../api/types";
import { Changes } from "../changes/Changes";
import { GraphView } from "../graph/GraphView";
import { ClosedQuestions } from "../inbox/ClosedQuestions";
import { Questions } from "../inbox/Questions";
import { Value } from "../kit/Code";
import { Facts, Menu, Tabs, VerbButton } from "../kit/controls";
import { usePhone, useSelection } from "../kit/environment";
import { count, dollars } from "../kit/format";
import { Page } from "../kit/Page";
import { Empty, Loaded } from "../kit/states";
import { RunBadges, Status } from "../kit/Status";
import { Elapsed, Time } from "../kit/Time";
import { actionVerbs } from "../plugins/actions";
import { panelTabs } from "../plugins/Panel";
import { usePlugin } from "../plugins/plugin";
import { TaskLink } from "../runs/RunLink";
import { usePageVerbs } from "../shell/Palette";
import { Timeline } from "../timeline/Timeline";
import { startedBy } from "../triggers/TriggersPage";
import { Children } from "./Children";
import { Cost } from "./Cost";
import { useForksTab } from "./Forks";
import { Log } from "./Log";
import { Notices } from "./Notices";
import { Tasks } from "./Tasks";
import { runVerbs } from "./verbs";

export function RunPage({ id }: { id: string }) {
  const run = useRun(id);
  const gone = hasCode(run.error, "not_found");
  if (run.data && !gone) return <RunView key={id} run={run.data} error={<Loaded query={run}>{() => null}</Loaded>} />;
  return (
    <Page title={id} crumbs={<Link href="/">Runs</Link>}>
      {gone ? (
        <Empty icon={SearchX} title="There is no such run">
          <p>It may have been deleted.</p>
        </Empty>
      ) : (
        <Loaded query={run}>{() => null}</Loaded>
      )}
    </Page>
  );
}

/** Whether a run that is still at work has a dead letter that keeps it from completing. */
function useDeadBranch(run: Run, nodes: GraphNode[]) {
  const possible = !hasEnded(run) && !run.ending && nodes.some((node) => node.tasks?.dead_letter);
  const dead = useTasks(run.id, { node: "", status: "dead_letter" }, possible).data;
  return possible && !!dead?.some((task) => !task.excused);
}

function RunView({ run, error }: { run: Run; error: ReactNode }) {
  const selection = useSelection();
  const graph = useRunGraph(run.id);
  const plugin = usePlugin(run.workflow);
  const questions = useQuestions(run.id);
  const nodes = graph.data?.nodes ?? [];
  const dead = useDeadBranch(run, nodes);
  const verbs = runVerbs(run, nodes, dead);
  const actions = actionVerbs(plugin, { scope: "run", run: run.id });
  usePageVerbs([...verbs, ...actions]);
  const forks = useForksTab(run);
  const phone = usePhone();
  const [buttons, menu] = phone
    ? [verbs.slice(0, 1), [...actions, ...verbs.slice(1)]]
    : [[...actions, ...verbs.slice(0, 1)], verbs.slice(1)];

  return (
    <Page
      title={run.title || run.id}
      crumbs={
        <>
          <Link href="/">Runs</Link> / <Link href={path`/library/${run.workflow}`}>{run.workflow}</Link>
        </>
      }
      badges={
        <>
          <Status status={run.status} />
          <RunBadges run={run} />
        </>
      }
      actions={
        <>
          {buttons.map((verb, i) => (
            <VerbButton key={i} verb={verb} />
          ))}
          {run.temporal_url && (
            <a className="button" href={run.temporal_url} target="_blank" rel="noreferrer">
              <ExternalLink /> Temporal
            </a>
          )}
          <Menu label="More actions" verbs={menu} />
        </>
      }
    >
      <Facts
        facts={[
          ["Called by", run.parent && <TaskLink to={run.parent} />],
          ["Forked from", run.forked_from && <TaskLink to={run.forked_from} />],
          ["Started by", startedBy(run)],
          ["Started", <Time at={run.created_at} />],
          ["Duration", <Elapsed from={run.created_at} to={run.ended_at} />],
          ["Tasks", count(run.tasks)],
          [run.children ? "Cost with children" : "Cost", run.cost_usd !== undefined && dollars(run.cost_usd)],
          ["Budget", run.budget_usd !== undefined && dollars(run.budget_usd)],
          ["Unread signals", run.unread_signals && count(run.unread_signals)],
          ["Pool", run.pool],
          ["Branch", run.branch && <code>{run.branch}</code>],
          ["Id", <code>{run.id}</code>],
        ]}
      />
      {error}
      <Notices run={run} dead={dead} hasFinally={nodes.some((node) => node.finally)} />
      {!questions.isPending && (
        <Loaded query={questions}>
          {(all) => <Questions questions={all} run={run.id} step={3} linked={selection.get("question")} />}
        </Loaded>
      )}
      <Loaded query={graph}>
        {(graph) => (
          <GraphView
            graph={graph}
            selected={selection.get("node")}
            onSelect={(node) => selection.set({ node, tab: "", task: "" }, true)}
          />
        )}
      </Loaded>
      <Tabs
        label="Views of the run"
        param="tab"
        tabs={[
          { id: "tasks", label: "Tasks", content: <Tasks run={run} nodes={nodes} /> },
          { id: "timeline", label: "Timeline", content: <Timeline run={run} /> },
          ...(run.children
            ? [{ id: "children", label: `Children (${count(run.children)})`, content: <Children run={run} /> }]
            : []),
          ...forks,
          { id: "changes", label: "Changes", content: <Changes run={run.id} /> },
          { id: "output", label: "Output", content: <Output run={run} /> },
          { id: "log", label: "Log", content: <Log run={run} /> },
          { id: "answers", label: "Answers", content: <ClosedQuestions run={run.id} /> },
          { id: "cost", label: "Cost", content: <Cost run={run} /> },
          ...panelTabs(plugin, { scope: "run", run: run.id }),
        ]}
      />
    </Page>
  );
}

function Output({ run }: { run: Run }) {
  return (
    <div className="card padded stack">
      {run.status === "completed" ? (
        <Value label="Output" value={run.output} />
      ) : (
        <p className="muted">The run has an output once it has completed.</p>
      )}
      {run.input !== undefined && <Value label="Input" value={run.input} />}
      <Facts facts={[["Workspace", run.workspace && <code>{run.workspace}</code>]]} />
    </div>
  );
}
