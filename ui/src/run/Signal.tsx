import { useId } from "react";
import { Link } from "wouter";
import { call, isRefusal, path, randomId } from "../api/client";
import { objectText } from "../api/json";
import { refreshRun } from "../api/live";
import type { Run, Signalled, Task } from "../api/types";
import { Code } from "../kit/Code";
import { useSelection } from "../kit/environment";
import { Failure, Notice } from "../kit/states";
import { createStore, useStore } from "../kit/store";
import { Time } from "../kit/Time";
import { useMay } from "../shell/caller";

interface Draft {
  key: string;
  /** The value as JSON, which is sent to the letter. Blank is no value. */
  text: string;
  id?: string;
  pending?: boolean;
  /** The run may have it, and would drop another value under its id, so the text is fixed. */
  unsure?: boolean;
  error?: unknown;
  outcome?: Signalled;
}

/** By task. A draft outlasts its form and the task's wait, so that neither what was typed nor its outcome is lost. */
const drafts = createStore<Record<string, Draft | undefined>>({});
const keep = (place: string, draft?: Draft) => drafts.set({ ...drafts.get(), [place]: draft });

async function send(run: string, place: string, { key, text, id = randomId(), unsure }: Draft) {
  const draft = { key, text, id, unsure };
  const value = text.trim();
  try {
    if (value) JSON.parse(value);
  } catch (error) {
    keep(place, { ...draft, error: `The value is not JSON. A string needs double quotes. (${String(error)})` });
    return;
  }
  keep(place, { ...draft, pending: true });
  try {
    const body = objectText({ key: JSON.stringify(key), value, id: JSON.stringify(id) });
    keep(place, { ...draft, outcome: await call<Signalled>("POST", path`/runs/${run}/signals`, body) });
  } catch (error) {
    keep(place, { ...draft, error, unsure: !isRefusal(error) });
  }
  refreshRun(run);
}

function fate({ duplicate, task_id }: Signalled, task: Task) {
  if (duplicate) return "had already arrived, so the run has it once.";
  if (!task_id) return "was sent. No task was waiting for it, so the run keeps it.";
  return task_id === task.id
    ? "was sent to this task."
    : `was sent to task ${task_id}, which was first in line for it.`;
}

/** What a task awaits, with the form that sends it. */
export function Signal({ run, task }: { run: Run; task: Task }) {
  const field = useId();
  const operator = useMay("operator");
  const { href } = useSelection();
  const place = `${run.id} ${run.created_at} ${task.id}`;
  const draft = useStore(drafts)[place] ?? (task.awaits ? { key: task.awaits, text: "" } : undefined);
  if (!draft) return null;
  const { key, text, pending, unsure, error, outcome } = draft;
  const stale = key !== task.awaits && !pending && !unsure;
  const forget = (label: string) => (
    <button type="button" className="button" onClick={() => keep(place)}>
      {label}
    </button>
  );

  return (
    <section className="stack signal" aria-label="Signal">
      {task.awaits && (
        <p>
          The task awaits the signal <code>{task.awaits}</code>.
          {task.wakes_at && (
            <>
              {" "}
              It stops waiting <Time at={task.wakes_at} future />.
            </>
          )}
        </p>
      )}
      {outcome ? (
        <>
          <Notice tone="neutral" action={task.awaits && forget("Send another")}>
            The signal <code>{key}</code> {fate(outcome, task)}
            {key === task.awaits && (
              <>
                {" "}
                If its value did not fit, <Link href={href({ tab: "log" })}>the log</Link> says why.
              </>
            )}
          </Notice>
          {text.trim() && <Code text={text.trim()} />}
        </>
      ) : (
        operator && (
          <form
            className="stack"
            onSubmit={(event) => {
              event.preventDefault();
              if (!pending && !stale) void send(run.id, place, draft);
            }}
          >
            <div className="field">
              <label htmlFor={field}>Value of {key}, as JSON</label>
              <textarea
                id={field}
                className="json"
                placeholder="Optional"
                spellCheck={false}
                readOnly={pending || unsure}
                value={text}
                onChange={({ target }) => keep(place, target.value ? { key, text: target.value } : undefined)}
                onKeyDown={(event) => {
                  if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
                    event.currentTarget.form?.requestSubmit();
                }}
              />
            </div>
            {!!error && <Failure error={error} />}
            {unsure && !pending && (
              <Notice tone="waiting" action={forget("Discard")}>
                The signal may have arrived. Sending it again is safe: the run takes it only once.
              </Notice>
            )}
            {stale && (
              <Notice tone="waiting" action={forget("Discard")}>
                The task no longer awaits this signal. What you typed has not been sent.
              </Notice>
            )}
            <div className="buttons">
              <button className="button primary" disabled={pending || stale}>
                {pending ? "Working…" : unsure ? "Send again" : "Send signal"}
              </button>
            </div>
          </form>
        )
      )}
    </section>
  );
}
