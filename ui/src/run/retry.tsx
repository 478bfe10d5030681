// The verbs that retry one task or many.
import { MessageSquare, RotateCcw } from "lucide-react";
import { path } from "../api/client";
import type { Run, Task } from "../api/types";
import { Field, Select, type Verb } from "../kit/controls";
import { Confirm, openDialog } from "../kit/Dialog";
import { plural } from "../kit/format";
import { post } from "./act";

export const JoinAgain = () => (
  <p>If the branch’s join has already run, it runs again, and so does all that follows it.</p>
);

export const retryTask = (run: Run, task: string, label = "Retry"): Verb => ({
  label,
  icon: RotateCcw,
  needs: "operator",
  perform: () => post(run, path`/tasks/${task}/retry`),
});

/** Retries a task of a branch that has gone on or been given up without it, and so asks first. */
export const retryBranch = (run: Run, task: Task): Verb => ({
  label: "Retry",
  icon: RotateCcw,
  needs: "operator",
  perform: () =>
    openDialog(
      <Confirm title={`Retry task ${task.id}?`} verb="Retry" act={() => post(run, path`/tasks/${task.id}/retry`)}>
        <JoinAgain />
        <p>Agent sessions cost money again.</p>
      </Confirm>,
    ),
});

export const retryAll = (run: Run): Verb => ({
  label: run.status === "cancelled" ? "Retry cancelled tasks" : "Retry all dead branches",
  icon: RotateCcw,
  needs: "operator",
  perform: () => post(run, "/retry"),
});

export const retryTolerated = (run: Run): Verb => ({
  label: "Retry tolerated tasks",
  icon: RotateCcw,
  needs: "operator",
  perform: () =>
    openDialog(
      <Confirm
        title={`Retry ${plural(run.tolerated ?? 0, "tolerated task")}?`}
        verb="Retry"
        act={() => post(run, "/retry", { tolerated: true })}
      >
        <p>
          The join that tolerated a task runs again, and so does all that follows it. Any task that keeps the run from
          completing is retried too. Agent sessions cost money again.
        </p>
      </Confirm>,
    ),
});

export function retrySaying(run: Run, task: Task): Verb {
  const sessions = (task.sessions ?? []).filter((session) => session.attempt === task.attempt);
  const last = sessions.filter(({ created_at }) => created_at === sessions.at(-1)?.created_at);
  return {
    label: "Retry and say",
    icon: MessageSquare,
    needs: "operator",
    perform: () =>
      openDialog(
        <Confirm
          title={`Go on with the last session of task ${task.id}?`}
          verb="Retry"
          act={(field) =>
            post(run, path`/tasks/${task.id}/retry`, {
              say: field("say"),
              session: last.length > 1 ? field("session") : last[0]?.key,
            })
          }
        >
          <p>The task goes back only to its last agent call. What came before that is not paid for again.</p>
          {last.length > 1 && (
            <Select label="Session" name="session">
              {last.map(({ key, label, agent, outcome }) => (
                <option key={key} value={key}>
                  {label ?? agent} ({outcome})
                </option>
              ))}
            </Select>
          )}
          <Field label="Words for the agent" name="say" required />
          {task.branch.length > 0 && task.excused && <JoinAgain />}
        </Confirm>,
      ),
  };
}
