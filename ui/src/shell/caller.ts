import { caller } from "../api/client";
import type { Caller } from "../api/types";
import { useStore } from "../kit/store";

export type Role = Caller["role"];

/** From the lowest. Each may do all that those before it may. */
export const roles: Role[] = ["viewer", "answerer", "operator", "admin"];

const allows = (who: Caller | null | undefined, needed: Role) =>
  !!who && roles.indexOf(who.role) >= roles.indexOf(needed);

/** useMay, for what is not drawn. */
export const may = (needed: Role) => allows(caller.get(), needed);

/** Who is signed in. */
export const useCaller = () => useStore(caller) ?? undefined;

/** Whether to offer what needs a role. The server decides whether it is done. */
export const useMay = (needed: Role) => allows(useCaller(), needed);

/** Returns the test of whether to offer something that may need a role. */
export function useOffered() {
  const who = useCaller();
  return ({ needs = "viewer" }: { needs?: Role }) => allows(who, needs);
}
