import { Command } from "cmdk";
import { FileCode, Search, Workflow } from "lucide-react";
import { useEffect, useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { path } from "../api/client";
import { useRuns, useWorkflows } from "../api/queries";
import { perform, type Verb } from "../kit/controls";
import { closeDialog, Dialog, openDialog } from "../kit/Dialog";
import { createStore, useStore } from "../kit/store";
import { addWorkflow } from "../library/verbs";
import { newRun } from "../runs/NewRun";
import { useOffered } from "./caller";
import { sections, useWorkflowPanels } from "./places";
import { settings } from "./settings";

const pageVerbs = createStore<Verb[]>([]);

/** Puts what can be done on this page at the top of the palette. */
export function usePageVerbs(verbs: Verb[]) {
  useEffect(() => {
    pageVerbs.set(verbs);
    return () => pageVerbs.set([]);
  }, [verbs]);
}

export const openPalette = () => openDialog(<Palette />);

type Entry = Verb & { hint?: string };

const visit = (href: string) => () => navigate(href);

function Palette() {
  const [text, setText] = useState("");
  const [settled, setSettled] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text.trim()), 250);
    return () => clearTimeout(timer);
  }, [text]);
  const offered = useOffered();
  const runs = useRuns({ q: settled });
  const workflows = useWorkflows().data ?? [];

  const groups: Record<string, Entry[]> = {
    "This page": useStore(pageVerbs),
    "Go to": [
      ...sections.map(({ label, icon, href, key }) => ({ label, icon, hint: `g ${key}`, perform: visit(href) })),
      ...useWorkflowPanels().map(({ label, icon, href, workflow }) => ({
        label,
        icon,
        hint: workflow,
        perform: visit(href),
      })),
    ],
    Start: [
      { ...newRun(), hint: "n" },
      ...workflows.map(({ name }) => ({ ...newRun(name), label: `New run of ${name}` })),
    ],
    Library: [
      addWorkflow,
      ...workflows.map(({ name }) => ({ label: name, icon: FileCode, perform: visit(path`/library/${name}`) })),
    ],
    Runs: (runs.data?.runs ?? []).map(({ id, title, status, parent }) => ({
      label: title || id,
      icon: Workflow,
      hint: [title && id, parent && "child", status].filter(Boolean).join(" · "),
      perform: visit(path`/runs/${id}`),
    })),
    Settings: settings,
  };
  const terms = text.toLowerCase().split(/\s+/);
  const matches = ({ label, hint = "" }: Entry) =>
    terms.every((term) => `${label} ${hint}`.toLowerCase().includes(term));

  return (
    <Dialog title="Command palette" bare>
      <Command label="Search or run a command" shouldFilter={false} loop vimBindings={false}>
        <div className="search">
          <Search />
          <Command.Input value={text} onValueChange={setText} placeholder="Search runs, workflows and commands" />
        </div>
        <Command.List tabIndex={0}>
          <Command.Empty>
            {runs.isFetching || settled !== text.trim() ? "Searching…" : "Nothing matches."}
          </Command.Empty>
          {Object.entries(groups).map(([heading, entries]) => {
            const found = entries.filter(offered).filter(matches).slice(0, 10);
            return (
              found.length > 0 && (
                <Command.Group key={heading} heading={heading}>
                  {found.map(({ label, hint = "", icon: Icon, ...verb }) => (
                    <Command.Item
                      key={label + hint}
                      value={heading + label + hint}
                      className="menu-item"
                      onSelect={() => {
                        closeDialog();
                        perform({ label, ...verb });
                      }}
                    >
                      <Icon />
                      <span className="clip grow">{label}</span>
                      <span className="hint clip">{hint}</span>
                    </Command.Item>
                  ))}
                </Command.Group>
              )
            );
          })}
        </Command.List>
      </Command>
    </Dialog>
  );
}
