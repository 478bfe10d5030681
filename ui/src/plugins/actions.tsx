import { Zap } from "lucide-react";
import { useState } from "react";
import { toast } from "sonner";
import { refresh } from "../api/cache";
import { call, path } from "../api/client";
import { objectText } from "../api/json";
import type { Action, Invoked, Plugin } from "../api/types";
import { SchemaForm, type Draft } from "../forms/SchemaForm";
import { type Verb } from "../kit/controls";
import { closeDialog, Dialog, openDialog } from "../kit/Dialog";
import { useSubmission } from "../kit/outcome";
import { Notice } from "../kit/states";
import { placedAt, usePlugin, type Place } from "./plugin";

interface Props {
  workflow: string;
  opened: Action;
  invoke: (input?: string) => Promise<void>;
}

function ActionForm({ workflow, opened, invoke }: Props) {
  // The form follows a reload of the workflow.
  const current = usePlugin(workflow)?.actions.find(({ name }) => name === opened.name);
  const action = current ?? opened;
  const [draft, setDraft] = useState<Draft>({});
  const submission = useSubmission({ name: action.title, act: invoke, then: closeDialog });
  return (
    <Dialog title={action.title}>
      {action.description && <p className="muted">{action.description}</p>}
      {!current && <Notice tone="waiting">The workflow no longer has this action.</Notice>}
      <SchemaForm
        disabled={!current}
        schema={action.input_schema ?? null}
        label="Input"
        draft={draft}
        onDraft={setDraft}
        onSubmit={submission.submit}
        submission={submission}
        verb={action.title}
      >
        {action.confirm && <p>{action.confirm}</p>}
      </SchemaForm>
    </Dialog>
  );
}

/** The actions that a plugin offers at a place. */
export function actionVerbs(plugin: Plugin | undefined, place: Place): Verb[] {
  if (!plugin) return [];
  const { workflow } = plugin;
  return placedAt(plugin.actions, place).map((action) => {
    async function invoke(input?: string) {
      const route = path`/plugins/${workflow}/actions/${action.name}`;
      const { message } = await call<Invoked>("POST", route, objectText({ run_id: JSON.stringify(place.run), input }));
      toast.success(message || `${action.title}: done`);
      refresh("panel");
      refresh("workflow-panel");
    }
    const asks = action.input_schema !== undefined || action.confirm;
    return {
      label: action.title,
      icon: Zap,
      needs: "operator",
      perform: () => (asks ? openDialog(<ActionForm workflow={workflow} opened={action} invoke={invoke} />) : invoke()),
    };
  });
}
