import { Send, Square } from "lucide-react";
import { useId } from "react";
import { call, isRefusal, path } from "../api/client";
import { refreshRun } from "../api/live";
import type { Session, Task } from "../api/types";
import { Select } from "../kit/controls";
import { count, dollars, plural } from "../kit/format";
import { Failure, Notice } from "../kit/states";
import { createStore, useStore } from "../kit/store";
import { Time } from "../kit/Time";
import { useUnsent } from "../kit/unsent";
import { useMay } from "../shell/caller";

interface Draft {
  text: string;
  /** The key of the session that it is for, where there is a choice. */
  to?: string;
  pending?: boolean;
  error?: unknown;
}

/** By task. A draft outlasts its form and its session, so that nothing typed is lost. */
const drafts = createStore<Record<string, Draft | undefined>>({});
const keep = (place: string, draft?: Draft) => drafts.set({ ...drafts.get(), [place]: draft });

const isOpen = ({ outcome }: Session) => ["pending", "running", "waiting"].includes(outcome);
const nameOf = (session: Session) => session.label ?? session.agent;

function Gauges({ session }: { session: Session }) {
  const { context, cost_usd, turns, profile, limited_until } = session;
  return (
    <div className="row wrap gauges" role="group" aria-label={`Gauges of ${nameOf(session)}`}>
      <strong>{nameOf(session)}</strong>
      {profile && profile !== nameOf(session) && <span className="muted">{profile}</span>}
      <span>{plural(turns, "turn")}</span>
      {cost_usd !== undefined && <span>{dollars(cost_usd)}</span>}
      {context && (
        <span className="row" title={`${count(context.used)} of ${count(context.size)} tokens`}>
          <meter aria-label="Context" value={context.used} max={context.size} high={0.8 * context.size} />
          {Math.floor((100 * context.used) / context.size)}% of the context
        </span>
      )}
      {limited_until && (
        <span>
          It has met a usage limit, and goes on <Time at={limited_until} future />.
        </span>
      )}
    </div>
  );
}

/** What follows a transcript: the messages that are not in it yet, and for the sessions under way, gauges and a message box. */
export function Steering({ run, task }: { run: string; task: Task }) {
  const field = useId();
  const operator = useMay("operator");
  const place = `${run} ${task.id} ${task.created_at}`;
  const draft = useStore(drafts)[place] ?? { text: "" };
  const sessions = task.sessions ?? [];
  const open = sessions.filter(isOpen);
  const to = open.find(({ key }) => key === (draft.to ?? open[0]?.key));
  const unsure = !!draft.error && !isRefusal(draft.error);
  useUnsent(!!draft.text);

  async function send(interrupt: boolean) {
    if (!to || draft.pending || !draft.text.trim()) return;
    keep(place, { ...draft, pending: true, error: undefined });
    try {
      const message = { text: draft.text, interrupt, session: to.key };
      await call("POST", path`/runs/${run}/tasks/${task.id}/messages`, message);
      keep(place);
    } catch (error) {
      keep(place, { ...draft, error });
    }
    refreshRun(run);
  }

  return (
    <>
      {sessions.flatMap((session) =>
        (session.messages ?? []).map(
          ({ text, delivered }, i) =>
            !delivered && (
              <PersonMessage
                key={`${session.key} ${i}`}
                text={text}
                state={isOpen(session) ? "Waiting to be delivered" : "Not delivered"}
              />
            ),
        ),
      )}
      {!operator && open.map((session) => <Gauges key={session.key} session={session} />)}
      {operator && (open.length > 0 || draft.text) && (
        <form
          className="stack"
          aria-label="Steering"
          onSubmit={(event) => {
            event.preventDefault();
            void send(false);
          }}
        >
          {open.map((session) => (
            <Gauges key={session.key} session={session} />
          ))}
          {(open.length > 1 || (open.length > 0 && !to)) && (
            <Select
              label="To"
              value={to?.key ?? ""}
              onChange={({ target }) => keep(place, { ...draft, to: target.value })}
            >
              {!to && <option value="">Choose a session</option>}
              {open.map((session, i) => (
                <option key={session.key} value={session.key}>
                  {i + 1}. {nameOf(session)}
                </option>
              ))}
            </Select>
          )}
          <div className="field">
            <label htmlFor={field}>Message to the agent</label>
            <textarea
              id={field}
              rows={2}
              readOnly={draft.pending}
              value={draft.text}
              onChange={({ target }) => keep(place, { text: target.value, to: to?.key })}
              onKeyDown={(event) => {
                if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) void send(false);
              }}
            />
          </div>
          {!!draft.error && <Failure error={draft.error} />}
          {unsure && <Notice tone="waiting">The message may have been stored. If so, it appears above.</Notice>}
          {!to && (
            <Notice tone="waiting">That session has ended.{!unsure && " What you typed has not been sent."}</Notice>
          )}
          <div className="buttons">
            <button className="button primary" disabled={!to || draft.pending || !draft.text.trim()}>
              <Send /> Send
            </button>
            <button
              type="button"
              className="button"
              disabled={!to || draft.pending || !draft.text.trim()}
              onClick={() => void send(true)}
            >
              <Square /> Stop and say
            </button>
          </div>
        </form>
      )}
    </>
  );
}

export function PersonMessage({ text, state }: { text: string; state: string }) {
  return (
    <div className="person-message">
      <span className="badge">{state}</span>
      <p>{text}</p>
    </div>
  );
}
