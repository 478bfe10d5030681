import { usePlugins } from "../api/queries";
import type { Placement } from "../api/types";

export const usePlugin = (workflow: string) => usePlugins().data?.find((plugin) => plugin.workflow === workflow);

/** Where in the dashboard panels and actions are wanted. */
export interface Place {
  scope: Placement["scope"];
  run?: string;
  node?: string;
}

export const placedAt = <T extends Placement>(declared: T[], { scope, node }: Place) =>
  declared.filter((d) => d.scope === scope && (scope !== "node" || d.node === node));
