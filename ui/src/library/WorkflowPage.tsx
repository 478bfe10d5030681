import { FileX, Library } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { search } from "../api/client";
import { useRuns, useSource, useWorkflows } from "../api/queries";
import type { GraphNode } from "../api/model";
import type { Workflow } from "../api/types";
import { GraphView } from "../graph/GraphView";
import { Code } from "../kit/Code";
import { Facts, Tabs, VerbButton } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { duration } from "../kit/format";
import { Page } from "../kit/Page";
import { Empty, Loaded } from "../kit/states";
import { actionVerbs } from "../plugins/actions";
import { panelTabs } from "../plugins/Panel";
import { usePlugin } from "../plugins/plugin";
import { newRun } from "../runs/NewRun";
import { RunTable } from "../runs/RunTable";
import { ReloadError } from "./Broken";
import { sourceOf } from "./source";
import { usePageVerbs } from "../shell/Palette";
import { addWorkflow, origin, workflowVerbs } from "./verbs";

const crumbs = <Link href="/library">Library</Link>;

export function WorkflowPage({ name }: { name: string }) {
  const workflows = useWorkflows();
  const workflow = workflows.data?.find((w) => w.name === name);
  if (workflow) return <WorkflowView workflow={workflow} />;
  return (
    <Page title={name} crumbs={crumbs}>
      <Loaded query={workflows}>
        {() => (
          <Empty icon={Library} title="This workflow is not registered here">
            <VerbButton verb={addWorkflow} />
          </Empty>
        )}
      </Loaded>
    </Page>
  );
}

function WorkflowView({ workflow }: { workflow: Workflow }) {
  const plugin = usePlugin(workflow.name);
  const verbs = [...actionVerbs(plugin, { scope: "workflow" }), ...workflowVerbs(workflow)];
  usePageVerbs(verbs);
  return (
    <Page
      title={workflow.name}
      crumbs={crumbs}
      actions={
        <>
          {verbs.map((verb, i) => (
            <VerbButton key={i} verb={verb} />
          ))}
          <VerbButton verb={newRun(workflow.name)} primary />
        </>
      }
    >
      <ReloadError workflow={workflow} />
      <Facts
        facts={[
          ["Target", <code>{origin(workflow)}</code>],
          ["Version", <code>{workflow.version}</code>],
          ["Pool", workflow.pool && <Link href="/pools">{workflow.pool}</Link>],
          ...(workflow.webhooks ?? []).map((hook): [string, ReactNode] => ["Webhook", <code>POST {hook.path}</code>]),
        ]}
      />
      <Tabs
        label="Views of the workflow"
        param="tab"
        tabs={[
          { id: "graph", label: "Graph and source", content: <GraphAndSource workflow={workflow} /> },
          { id: "runs", label: "Recent runs", content: <RecentRuns workflow={workflow.name} /> },
          ...panelTabs(plugin, { scope: "workflow" }),
        ]}
      />
    </Page>
  );
}

function GraphAndSource({ workflow }: { workflow: Workflow }) {
  const selection = useSelection();
  const node = workflow.nodes.find((n) => n.name === selection.get("node"));
  return (
    <>
      <GraphView
        graph={workflow}
        selected={node?.name ?? ""}
        onSelect={(node) => selection.set({ node, file: "" }, true)}
      />
      {node && (
        <Facts
          facts={[
            ["Node", node.name],
            ["About", node.description],
            ["Retries", String(node.retries)],
            ["Timeout", node.timeout_ms ? duration(node.timeout_ms) : "none"],
            ["Leads to", node.edges.join(", ")],
          ]}
        />
      )}
      <Source workflow={workflow} node={node} />
    </>
  );
}

function Source({ workflow, node }: { workflow: Workflow; node: GraphNode | undefined }) {
  const selection = useSelection();
  return (
    <div className="card source">
      <Loaded query={useSource(workflow.name)}>
        {(files) => {
          const about = node ?? workflow.nodes.find((n) => n.name === workflow.start);
          const home = sourceOf(about?.file, files);
          const file = files.find((f) => f.path === selection.get("file")) ?? home ?? files[0];
          if (!file) return <Empty icon={FileX} title="The host does not have this workflow’s source" />;
          return (
            <>
              <select
                aria-label="File"
                value={file.path}
                onChange={(event) => selection.set({ file: event.target.value }, true)}
              >
                {files.map(({ path }) => (
                  <option key={path}>{path}</option>
                ))}
              </select>
              <Code
                key={file.path}
                text={file.text}
                language="go"
                numbered
                mark={file === home ? node?.line : undefined}
              />
            </>
          );
        }}
      </Loaded>
    </div>
  );
}

function RecentRuns({ workflow }: { workflow: string }) {
  return (
    <Loaded query={useRuns({ workflow })}>
      {({ runs, next }) => (
        <>
          <div className="card">
            {runs.length > 0 ? <RunTable runs={runs} /> : <Empty icon={Library} title="No runs yet" />}
          </div>
          {next && <Link href={`/${search({ workflow })}`}>All runs of {workflow}</Link>}
        </>
      )}
    </Loaded>
  );
}
