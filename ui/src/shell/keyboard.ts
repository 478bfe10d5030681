import { useEffect } from "react";
import { navigate } from "wouter/use-browser-location";
import { hasDialog } from "../kit/Dialog";
import { newRun } from "../runs/NewRun";
import { may } from "./caller";
import { openPalette } from "./Palette";
import { sections } from "./places";

/** Moves the focus among the rows of the page's list. */
function step(by: number) {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

function search() {
  const box = document.querySelector<HTMLElement>("input[type=search]");
  if (box) box.focus();
  else openPalette();
}

const shownWorkflow = () => /^\/library\/([^/]+)/.exec(location.pathname)?.[1];

export function useShortcuts() {
  useEffect(() => {
    let previous = "";
    function actionFor(event: KeyboardEvent) {
      if (hasDialog() || event.altKey || event.isComposing) return undefined;
      if (event.metaKey || event.ctrlKey) return event.key === "k" ? openPalette : undefined;
      // The path leads into the shadow trees of plugins' elements.
      const [target] = event.composedPath();
      if (target instanceof Element && target.closest("input, textarea, select, [contenteditable], [role=menu]")) {
        return undefined;
      }
      const section = previous === "g" && sections.find(({ key }) => key === event.key);
      previous = event.key;
      if (section) return () => navigate(section.href);
      return {
        "/": search,
        n: may("operator") ? newRun(shownWorkflow()).perform : undefined,
        j: () => step(1),
        k: () => step(-1),
      }[event.key];
    }
    function pressed(event: KeyboardEvent) {
      const action = actionFor(event);
      if (!action) return;
      event.preventDefault();
      action();
    }
    document.addEventListener("keydown", pressed);
    return () => document.removeEventListener("keydown", pressed);
  }, []);
}
