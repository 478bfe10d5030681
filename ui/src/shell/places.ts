import { ChartColumn, Gauge, Inbox, Library, PanelTop, Workflow, Zap } from "lucide-react";
import { path } from "../api/client";
import { usePlugins } from "../api/queries";
import { panelTab } from "../plugins/Panel";
import { placedAt } from "../plugins/plugin";

/** The dashboard's sections. "g" and then the key goes there. */
export const sections = [
  { label: "Runs", href: "/", within: /^\/(runs\/|$)/, icon: Workflow, key: "r" },
  { label: "Inbox", href: "/inbox", within: /^\/inbox/, icon: Inbox, key: "i" },
  { label: "Library", href: "/library", within: /^\/library/, icon: Library, key: "l" },
  { label: "Triggers", href: "/triggers", within: /^\/triggers/, icon: Zap, key: "t" },
  { label: "Pools", href: "/pools", within: /^\/pools/, icon: Gauge, key: "p" },
  { label: "Costs", href: "/costs", within: /^\/costs/, icon: ChartColumn, key: "c" },
];

/** The panels that plugins have for a whole workflow. */
export const useWorkflowPanels = () =>
  (usePlugins().data ?? []).flatMap(({ workflow, panels }) =>
    placedAt(panels, { scope: "workflow" }).map((panel) => ({
      label: panel.title,
      workflow,
      icon: PanelTop,
      href: path`/library/${workflow}?tab=${panelTab(panel)}`,
    })),
  );
