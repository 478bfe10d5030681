import { GitFork } from "lucide-react";
import { useId, useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { ApiError, call, isRefusal, path, randomId } from "../api/client";
import { objectText } from "../api/json";
import { refreshRun } from "../api/live";
import type { Run, Task } from "../api/types";
import { Field, type Verb } from "../kit/controls";
import { closeDialog, Dialog, openDialog } from "../kit/Dialog";
import { reportSuccess, useSubmission } from "../kit/outcome";
import { Failure, Notice } from "../kit/states";

export const forkTask = (run: Run, task: Task): Verb => ({
  label: "Fork from here",
  icon: GitFork,
  needs: "operator",
  perform: () => openDialog(<Fork run={run} task={task} />),
});

/** A payload that is not JSON, which is never sent. */
class Unsent extends Error {}

function checked(payload: string) {
  try {
    JSON.parse(payload);
    return payload;
  } catch (error) {
    throw new Unsent(`The payload is not JSON. A string needs double quotes. (${String(error)})`);
  }
}

function Fork({ run, task }: { run: Run; task: Task }) {
  const field = useId();
  const [id] = useState(randomId);
  const original = task.payload === undefined ? "" : JSON.stringify(task.payload, null, 2);
  const [payload, setPayload] = useState(original);
  const [say, setSay] = useState("");
  // Undefined until the host has named it as the remedy.
  const [inPlace, setInPlace] = useState<boolean>();
  const changed = payload.trim() !== original;

  const title = `Fork from ${task.node} ${task.id}`;
  const fork = useSubmission({
    name: title,
    async act() {
      const body = objectText({
        id: JSON.stringify(id),
        payload: changed ? checked(payload) : undefined,
        say: say.trim() && JSON.stringify(say),
        in_place: inPlace ? "true" : undefined,
      });
      try {
        return await call<Run>("POST", path`/runs/${run.id}/tasks/${task.id}/fork`, body);
      } catch (error) {
        if (error instanceof ApiError && /in[-_]place/.test(error.message)) setInPlace((chosen) => chosen ?? false);
        throw error;
      } finally {
        refreshRun(run.id);
      }
    },
    then({ id }) {
      closeDialog();
      navigate(path`/runs/${id}`);
    },
    late: ({ id }) => reportSuccess(title, `The fork is run ${id}.`),
  });
  // The host may have made the fork, and would return that one for its id, whatever else was sent.
  const unsure = !!fork.error && !(fork.error instanceof Unsent) && !isRefusal(fork.error);
  const fixed = fork.isPending || unsure;

  return (
    <Dialog title={title}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          fork.submit(undefined);
        }}
        onKeyDown={(event) => {
          if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
        }}
      >
        <p>
          {inPlace
            ? "A new run starts at this task, in this run’s workspace, on the files as they are now."
            : "A new run starts at this task, in a worktree with the files as they were then. This run is left alone."}{" "}
          What had finished before the task is not paid for again.
        </p>
        <div className="field">
          <label htmlFor={`${field}-say`}>Words for the agent</label>
          <textarea
            id={`${field}-say`}
            placeholder="Optional. They are added to the task’s first prompt."
            readOnly={fixed}
            value={say}
            onChange={(event) => setSay(event.target.value)}
          />
        </div>
        <div className="field">
          <label htmlFor={field}>Payload, as JSON</label>
          <textarea
            id={field}
            className="json"
            aria-describedby={`${field}-hint`}
            spellCheck={false}
            readOnly={fixed}
            value={payload}
            onChange={(event) => setPayload(event.target.value)}
          />
          <p id={`${field}-hint`} className="hint">
            {changed ? "This replaces the task’s payload." : "Unchanged, so the task keeps its own."}
          </p>
        </div>
        {fork.error && <Failure error={fork.error} />}
        {unsure && (
          <Notice tone="waiting">The fork may have been made. Trying again is safe: there is only one.</Notice>
        )}
        {inPlace !== undefined && (
          <Field
            label="Fork in place: its agents change the files of this run’s workspace"
            type="checkbox"
            disabled={fixed}
            checked={inPlace}
            onChange={(event) => setInPlace(event.target.checked)}
          />
        )}
        <div className="buttons end">
          <button type="button" className="button" onClick={closeDialog}>
            Back
          </button>
          <button className="button primary" disabled={fork.isPending}>
            {fork.isPending ? "Working…" : unsure ? "Try again" : inPlace ? "Fork in place" : "Fork"}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
