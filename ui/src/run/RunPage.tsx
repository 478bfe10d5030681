import { ExternalLink, SearchX } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { hasCode, path } from "../api/client";
import { useQuestions, useRun, useRunGraph } from "../api/queries";
import type { Run } from "../api/types";
import { GraphView } from "../graph/GraphView";
import { Questions } from "../inbox/Questions";
import { Value } from "../kit/Code";
import { Facts, Menu, Tabs, VerbButton } from "../kit/controls";
import { usePhone, useSelection } from "../kit/environment";
import { count, dollars } from "../kit/format";
import { Page } from "../kit/Page";
import { Empty, Loaded, Notice } from "../kit/states";
import { Blocked, Status, Unregistered } from "../kit/Status";
import { Elapsed, Time } from "../kit/Time";
import { actionVerbs } from "../plugins/actions";
import { panelTabs } from "../plugins/Panel";
import { usePlugin } from "../plugins/plugin";
import { usePageVerbs } from "../shell/Palette";
import { Cost } from "./Cost";
import { Log } from "./Log";
import { Tasks } from "./Tasks";
import { editRun, retryTask, runVerbs } from "./verbs";

export function RunPage({ id }: { id: string }) {
  const run = useRun(id);
  const gone = hasCode(run.error, "not_found");
  if (run.data && !gone) return <RunView run={run.data} error={<Loaded query={run}>{() => null}</Loaded>} />;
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

function Notices({ run }: { run: Run }) {
  const failed = run.error?.task_id;
  return (
    <>
      {run.error && (
        <Notice tone="failed" action={failed && <VerbButton verb={retryTask(run, failed, `Retry task ${failed}`)} />}>
          {run.error.message}
        </Notice>
      )}
      {run.blocked && <Notice tone="waiting">The run is blocked, and waits: {run.blocked}</Notice>}
      {run.over_budget && (
        <Notice tone="waiting" action={<VerbButton verb={editRun(run, "Raise the budget")} />}>
          The run is paused, because it has spent its budget of {dollars(run.budget_usd)}.
        </Notice>
      )}
      {run.unregistered && (
        <Notice tone="waiting">
          No host serves {run.workflow}. Its tasks continue once it is added to the <Link href="/library">library</Link>
          .
        </Notice>
      )}
    </>
  );
}

function RunView({ run, error }: { run: Run; error: ReactNode }) {
  const selection = useSelection();
  const graph = useRunGraph(run.id);
  const plugin = usePlugin(run.workflow);
  const questions = useQuestions().data ?? [];
  const verbs = runVerbs(run);
  const actions = actionVerbs(plugin, { scope: "run", run: run.id });
  usePageVerbs([...verbs, ...actions]);
  const phone = usePhone();
  const [buttons, menu] = phone
    ? [verbs.slice(0, 1), [...actions, ...verbs.slice(1)]]
    : [[...actions, ...verbs.slice(0, 1)], verbs.slice(1)];
  const nodes = graph.data?.nodes ?? [];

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
          {run.unregistered && <Unregistered />}
          {run.blocked && <Blocked reason={run.blocked} />}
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
          ["Started", <Time at={run.created_at} />],
          ["Duration", <Elapsed from={run.created_at} to={run.ended_at} />],
          ["Tasks", count(run.tasks)],
          ["Cost", run.cost_usd !== undefined && dollars(run.cost_usd)],
          ["Budget", run.budget_usd !== undefined && dollars(run.budget_usd)],
          ["Pool", run.pool],
          ["Id", <code>{run.id}</code>],
        ]}
      />
      {error}
      <Notices run={run} />
      <Questions questions={questions} run={run.id} step={3} />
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
          { id: "output", label: "Output", content: <Output run={run} /> },
          { id: "log", label: "Log", content: <Log run={run} /> },
          { id: "cost", label: "Cost", content: <Cost run={run} nodes={nodes} /> },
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
