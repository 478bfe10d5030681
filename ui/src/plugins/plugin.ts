import { usePlugins } from "../api/queries";
import type { Action, Panel } from "../api/types";

export const usePlugin = (workflow: string) => usePlugins().data?.find((plugin) => plugin.workflow === workflow);

/** Where in the dashboard panels and actions are wanted. */
export interface Place {
  scope: Panel["scope"];
  run?: string;
  node?: string;
}

export const placedAt = <T extends Panel | Action>(declared: T[], { scope, node }: Place) =>
  declared.filter((d) => d.scope === scope && (scope !== "node" || d.node === node));
