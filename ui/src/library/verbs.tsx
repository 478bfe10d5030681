import { FilePlus, RefreshCw, Trash2 } from "lucide-react";
import { toast } from "sonner";
import { navigate } from "wouter/use-browser-location";
import { call, path } from "../api/client";
import { refreshAll } from "../api/live";
import { usePools } from "../api/queries";
import type { Removed, Workflow } from "../api/types";
import { Field, Select, type Verb } from "../kit/controls";
import { Confirm, openDialog } from "../kit/Dialog";
import { plural } from "../kit/format";
import { reportWarning } from "../kit/outcome";

/** The form that adds a workflow or, given one, loads it again. */
function Registration({ workflow }: { workflow?: Workflow }) {
  const pools = usePools().data?.map((pool) => pool.name) ?? [];
  async function act(field: (name: string) => string) {
    const pool = JSON.parse(field("pool") || "null") as string | null;
    const body = { target: field("target"), pool: pool ?? undefined, persist: !!field("persist") };
    const { name } = await (workflow
      ? call<Workflow>("PUT", path`/workflows/${workflow.name}`, body)
      : call<Workflow>("POST", "/workflows", body));
    refreshAll();
    toast.success(`${workflow ? "Reloaded" : "Added"} ${name}`);
  }
  return (
    <Confirm
      title={workflow ? `Reload ${workflow.name}` : "Add a workflow"}
      verb={workflow ? "Reload" : "Add"}
      act={act}
    >
      {workflow && <p>Attempts under way finish on the old code. Every run’s next task uses the new.</p>}
      <Field
        label="Target"
        name="target"
        required
        spellCheck={false}
        autoCapitalize="off"
        defaultValue={workflow?.target}
        placeholder="flows/triage.go:Workflow"
        hint="A Go file, a package or a built program on the host, then the workflow’s name in it."
      />
      {/* An option is the pool's name as JSON. The first leaves it to the host, since a default must lift no cap. */}
      <Select label="Pool" name="pool">
        <option value="">
          {workflow ? `As it is (${workflow.pool || "none"})` : "As in trellis.toml, or else none"}
        </option>
        {["", ...pools].map((name) => (
          <option key={name} value={JSON.stringify(name)}>
            {name || "None"}
          </option>
        ))}
      </Select>
      <Field label="Save in trellis.toml, with its pool if the file lacks that" name="persist" type="checkbox" />
    </Confirm>
  );
}

export const addWorkflow: Verb = {
  label: "Add workflow",
  icon: FilePlus,
  needs: "admin",
  perform: () => openDialog(<Registration />),
};

function remove(name: string) {
  async function act(field: (name: string) => string) {
    const route = path`/workflows/${name}?persist=${String(!!field("persist"))}`;
    const { task_ids: tasks, returns_from: file } = await call<Removed>("DELETE", route);
    navigate("/library");
    refreshAll();
    const done = `Removed ${name}${tasks.length > 0 ? `, and interrupted ${plural(tasks.length, "task")}` : ""}`;
    if (file)
      reportWarning(
        done,
        `It comes back when the host starts, from ${file}. To keep it away, move that file out of ./flows, or begin its name with _.`,
      );
    else toast.success(done);
  }
  openDialog(
    <Confirm title={`Remove ${name}?`} verb="Remove" danger act={act}>
      <p>Its attempts are interrupted. Its runs stay, and continue when it is added again.</p>
      <p>
        Its source stays too. If that is under <code>./flows</code>, the workflow comes back when the host starts,
        whatever trellis.toml says.
      </p>
      <Field label="Also delete it from trellis.toml" name="persist" type="checkbox" />
    </Confirm>,
  );
}

export function workflowVerbs(workflow: Workflow): Verb[] {
  if (workflow.remote) return [];
  const reload: Verb = {
    label: "Reload",
    icon: RefreshCw,
    needs: "admin",
    perform: () => openDialog(<Registration workflow={workflow} />),
  };
  const removal: Verb = { label: "Remove", icon: Trash2, needs: "admin", perform: () => remove(workflow.name) };
  return workflow.target ? [reload, removal] : [removal];
}

/** Where a workflow's code comes from. */
export const origin = ({ remote, target }: Pick<Workflow, "remote" | "target">) =>
  remote ? "on another host" : target || "compiled in";
