import { hasCode, isRefusal, path, randomId, reach } from "../api/client";
import { objectText, parseExact } from "../api/json";
import { refreshRun } from "../api/live";
import type { Run } from "../api/types";

/**
 * Returns the function with which one form starts its run. The fields are JSON text. All tries have one id, so a try
 * whose reply is lost can be repeated; but a run that such a try has started is never passed off as one with other fields.
 */
export function starter() {
  let id = randomId();
  let unanswered: string[] = [];
  return async (workflow: string, fields: Record<string, string | undefined>) => {
    const body = objectText({ id: JSON.stringify(id), ...fields });
    const edited = unanswered.some((earlier) => earlier !== workflow + body);
    try {
      const headers = { "Content-Type": "application/json" };
      const reply = await reach(path`/workflows/${workflow}/runs`, { method: "POST", headers, body });
      if (reply.status === 201 || !edited) return parseExact(await reply.text()) as Run;
    } catch (error) {
      if (!isRefusal(error)) unanswered.push(workflow + body);
      if (!edited || !hasCode(error, "conflict")) throw error;
    } finally {
      refreshRun(id);
    }
    const earlier = id;
    [id, unanswered] = [randomId(), []];
    throw new Error(
      `An earlier try did start run ${earlier}, without your later changes. Nothing else has been started. To start a second run with what is shown here, press Start run again.`,
    );
  };
}
