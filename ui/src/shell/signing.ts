// Signing in and out, in this tab and as the others do.
import { cache } from "../api/cache";
import { call, caller, reach, readCaller } from "../api/client";
import { announceSignOut, arrive, keepKey, keyHeader, onSessionChange, showKeyToAPI } from "../api/session";
import { closeDialog } from "../kit/Dialog";
import { createStore } from "../kit/store";

/** The code with which the server has refused a sign-in link or single sign-on. */
export const refusal = createStore<string | undefined>(undefined);

/** Comes before the page's first request. */
export function followSession() {
  showKeyToAPI();
  refusal.set(arrive());
  // A 401 is all that matters of a failure, and that sets the caller.
  onSessionChange(() => void readCaller().catch(() => null));

  let last: string | undefined;
  caller.subscribe(() => {
    const name = caller.get()?.name;
    if (name === undefined) {
      closeDialog();
      cache.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== "sign-on" });
    } else if ((last ??= name) !== name) {
      // Loading the page anew forgets what someone else has typed.
      location.reload();
    }
  });
}

export async function signIn(token: string) {
  const headers = { "Content-Type": "application/json" };
  const reply = await reach("/session", { method: "POST", headers, body: JSON.stringify({ token }) });
  keepKey(reply.headers.get(keyHeader));
  await readCaller();
  refusal.set(undefined);
}

export async function signOut() {
  await call("DELETE", "/session");
  announceSignOut();
  location.assign("/");
}
