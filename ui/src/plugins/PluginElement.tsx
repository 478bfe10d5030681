import { useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef } from "react";
import { path } from "../api/client";
import { usePlugins } from "../api/queries";
import type { Panel, PanelContent, Plugin } from "../api/types";
import { Loaded, Notice } from "../kit/states";
import { createStore, useStore } from "../kit/store";
import type { Place } from "./plugin";

/** The version of each workflow's assets from which this page has run a script. A browser cannot unload one. */
const imported = createStore(new Map<string, string>());

async function define({ workflow, assets_version }: Plugin, { script_url = "", element = "" }: Panel) {
  if (!imported.get().has(workflow)) imported.set(new Map(imported.get()).set(workflow, assets_version));
  if (!customElements.get(element)) {
    const module = (await import(/* @vite-ignore */ script_url)) as { default: CustomElementConstructor };
    // Another panel may have been waiting for the same script.
    if (!customElements.get(element)) customElements.define(element, module.default);
  }
  return element;
}

export function ReloadNotice() {
  const versions = useStore(imported);
  const changed = usePlugins().data?.filter((p) => (versions.get(p.workflow) ?? p.assets_version) !== p.assets_version);
  if (!changed?.length) return null;
  const reload = (
    <button className="button" onClick={() => location.reload()}>
      Reload the page
    </button>
  );
  return (
    <Notice tone="waiting" action={reload}>
      The scripts of {changed.map((p) => p.workflow).join(", ")} have changed since this page loaded them.
    </Notice>
  );
}

interface Props {
  plugin: Plugin;
  panel: Panel;
  place: Place;
  content: PanelContent;
  onRefresh: () => void;
}

/** A panel that a plugin's own custom element draws. */
export function PluginElement(props: Props) {
  const { plugin, panel } = props;
  const script = useQuery({ queryKey: ["script", panel.script_url], queryFn: () => define(plugin, panel) });
  return <Loaded query={script}>{(tag) => <Instance key={tag} tag={tag} {...props} />}</Loaded>;
}

function Instance({ tag, plugin: { workflow }, place: { run, node }, content, onRefresh }: Props & { tag: string }) {
  const holder = useRef<HTMLDivElement>(null);
  const refresh = useEffectEvent(onRefresh);
  useEffect(() => {
    const existing = holder.current?.firstElementChild;
    const element = existing ?? document.createElement(tag);
    const routes = path`/api/plugins/${workflow}/routes`;
    Object.assign(element, {
      trellis: { workflow, runId: run ?? null, node: node ?? null, data: content.data ?? null, routes },
    });
    if (existing) return;
    element.addEventListener("trellis-refresh", () => refresh());
    holder.current?.append(element);
  }, [tag, workflow, run, node, content]);
  return <div ref={holder} />;
}
