import { CopyPlus, Library, Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { path } from "../api/client";
import type { Schema } from "../api/model";
import { useWorkflows } from "../api/queries";
import type { Run, Workflow } from "../api/types";
import { SchemaForm, type Draft } from "../forms/SchemaForm";
import { Field, Select, type Verb } from "../kit/controls";
import { closeDialog, Dialog, openDialog } from "../kit/Dialog";
import { reportSuccess, useSubmission } from "../kit/outcome";
import { Empty, Loaded, Notice } from "../kit/states";
import { ReloadError } from "../library/Broken";
import { BudgetField, budgetOver } from "./Budget";
import { placeOf, worktreesDir, type Place } from "./place";
import { starter } from "./start";

/** Opens the form, on a workflow if one is named. */
export const newRun = (workflow = ""): Verb => ({
  label: "New run",
  icon: Plus,
  needs: "operator",
  perform: () => openDialog(<NewRun first={workflow} place={{ workspace: "", worktree: false }} />),
});

/** Opens the form with a run's workflow, input, workspace and budget. */
export const runAgain = (run: Run): Verb => ({
  label: "Run again",
  icon: CopyPlus,
  needs: "operator",
  async perform() {
    const like = { ...run, budget_usd: await budgetOver(run) };
    openDialog(
      <NewRun first={run.workflow} input={JSON.stringify(run.input, null, 2)} place={placeOf(run)} like={like} />,
    );
  },
});

interface Start {
  first: string;
  /** As JSON. */
  input?: string;
  place: Place;
  /** The run that is being run again. */
  like?: Run;
}

function NewRun(start: Start) {
  return (
    <Dialog title="New run">
      <Loaded query={useWorkflows()}>{(workflows) => <RunForm workflows={workflows} {...start} />}</Loaded>
    </Dialog>
  );
}

const quoted = (text: string) => (text.trim() ? JSON.stringify(text.trim()) : undefined);

function RunForm({ workflows, first, input, place, like }: Start & { workflows: Workflow[] }) {
  // The choice is held whole, so that the form stays as typed while its workflow is away.
  const [held, hold] = useState(workflows.find((w) => w.name === first));
  const registered = held ? workflows.find((w) => w.name === held.name) : workflows[0];
  if (registered && registered !== held) hold(registered);

  const [drafts, setDrafts] = useState(new Map<string, Draft>([[first, { json: input }]]));
  const [options, setOptions] = useState({ title: "", budget: String(like?.budget_usd ?? ""), fresh: false, ...place });
  const [start] = useState(starter);
  const submission = useSubmission({
    name: "New run",
    act: ({ name, value }: { name: string; value: string | undefined }) =>
      start(name, {
        input: value,
        title: quoted(options.title),
        workspace: quoted(options.workspace),
        budget_usd: options.budget && String(Number(options.budget)),
        fresh: String(options.fresh),
        worktree: options.worktree ? "true" : undefined,
      }),
    then({ id }) {
      closeDialog();
      navigate(path`/runs/${id}`);
    },
    late: ({ id }) => reportSuccess("New run", `It has started as run ${id}.`),
  });

  if (!held) {
    return (
      <Empty icon={Library} title="No workflow is registered">
        <Link href="/library" onClick={closeDialog}>
          Add one in the library
        </Link>
      </Empty>
    );
  }
  const { name } = held;
  const bound = (key: "title" | "workspace" | "budget") => ({
    value: options[key],
    onChange: (event: { target: { value: string } }) => setOptions({ ...options, [key]: event.target.value }),
  });
  return (
    <div className="stack">
      <Select
        label="Workflow"
        autoFocus
        value={name}
        onChange={(event) => {
          hold(workflows.find((w) => w.name === event.target.value));
          submission.reset();
        }}
      >
        {(registered ? workflows : [held, ...workflows]).map((w) => (
          <option key={w.name}>{w.name}</option>
        ))}
      </Select>
      {registered ? (
        <ReloadError workflow={registered} />
      ) : (
        <Notice tone="waiting">{name} is no longer registered.</Notice>
      )}
      <SchemaForm
        key={name}
        schema={held.input_schema as Schema | null}
        label="Input"
        draft={drafts.get(name) ?? {}}
        onDraft={(draft) => setDrafts(new Map(drafts).set(name, draft))}
        onSubmit={(value) => submission.submit({ name, value })}
        submission={submission}
        verb="Start run"
        disabled={!registered}
      >
        <Field label="Run title" placeholder="Optional" maxLength={500} {...bound("title")} />
        <Field
          label="Work in a git worktree and on a branch of its own"
          type="checkbox"
          checked={options.worktree}
          onChange={(event) => setOptions({ ...options, worktree: event.target.checked })}
        />
        {JSON.stringify(drafts.get(name) ?? {}).includes(worktreesDir) && (
          <Notice tone="waiting">The input names a path in another run’s worktree, so agents may be sent there.</Notice>
        )}
        {like?.parent && !options.budget && (
          <Notice tone="waiting">The new run has no parent, so no parent’s budget caps it. Give it one below.</Notice>
        )}
        <details className="fold" open={!!like}>
          <summary>Workspace, budget and sessions</summary>
          <div className="stack">
            <Field
              label="Workspace"
              hint="A directory on the host; its working directory by default."
              {...bound("workspace")}
            />
            <BudgetField hint="The run pauses once its agents have spent this much." {...bound("budget")} />
            <Field
              label="Start new agent sessions"
              type="checkbox"
              checked={options.fresh}
              onChange={(event) => setOptions({ ...options, fresh: event.target.checked })}
            />
          </div>
        </details>
      </SchemaForm>
    </div>
  );
}
