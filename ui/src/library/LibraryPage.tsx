import { Library } from "lucide-react";
import { Link } from "wouter";
import { path } from "../api/client";
import { useWorkflows } from "../api/queries";
import { VerbButton } from "../kit/controls";
import { plural } from "../kit/format";
import { Page } from "../kit/Page";
import { Empty, Loaded } from "../kit/states";
import { newRun } from "../runs/NewRun";
import { LoadErrors, ReloadError } from "./Broken";
import { addWorkflow, origin } from "./verbs";

export function LibraryPage() {
  const query = useWorkflows();
  return (
    <Page title="Library" actions={<VerbButton verb={addWorkflow} primary />}>
      {query.data?.map((workflow) => (
        <ReloadError key={workflow.name} workflow={workflow} />
      ))}
      <LoadErrors />
      <Loaded query={query}>
        {(workflows) =>
          workflows.length === 0 ? (
            <div className="card">
              <Empty icon={Library} title="No workflow is registered">
                <p>
                  Add a Go file that exports one. <code>trellis init</code> writes an example.
                </p>
              </Empty>
            </div>
          ) : (
            <ul className="tiles" aria-label="Workflows">
              {workflows.map(({ name, nodes, pool, ...served }) => (
                <li key={name} className="card padded tile">
                  <div className="row">
                    <h2 className="grow clip">
                      <Link href={path`/library/${name}`} data-row>
                        {name}
                      </Link>
                    </h2>
                    <VerbButton verb={newRun(name)} />
                  </div>
                  <p className="muted clip">{nodes.map((node) => node.name).join(" · ")}</p>
                  <div className="row">
                    <span className="badge">{plural(nodes.length, "node")}</span>
                    {pool && <span className="badge">pool {pool}</span>}
                    {served.reload_error && (
                      <span className="badge" data-status="failed">
                        older version
                      </span>
                    )}
                    <code className="muted clip">{origin(served)}</code>
                  </div>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Page>
  );
}
