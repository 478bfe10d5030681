import { useMutation } from "@tanstack/react-query";
import { Zap } from "lucide-react";
import { useState } from "react";
import { toast } from "sonner";
import { refresh } from "../api/cache";
import { call, path } from "../api/client";
import { objectText } from "../api/json";
import type { Action, Invoked, Plugin } from "../api/types";
import { SchemaForm, type Draft } from "../forms/SchemaForm";
import { attempt, type Verb } from "../kit/controls";
import { closeDialog, Dialog, openDialog } from "../kit/Dialog";
import { placedAt, type Place } from "./plugin";

function ActionForm({ action, invoke }: { action: Action; invoke: (input?: string) => Promise<void> }) {
  const [draft, setDraft] = useState<Draft>({});
  const submission = useMutation({ mutationFn: invoke });
  return (
    <Dialog title={action.title}>
      {action.description && <p className="muted">{action.description}</p>}
      <SchemaForm
        schema={action.input_schema ?? null}
        label="Input"
        draft={draft}
        onDraft={setDraft}
        onSubmit={(input) => submission.mutate(input, { onSuccess: closeDialog })}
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
      perform: () => (asks ? openDialog(<ActionForm action={action} invoke={invoke} />) : attempt(invoke())),
    };
  });
}
