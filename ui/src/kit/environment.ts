import { useSearchParams } from "wouter";
import { createStore, useStore } from "./store";

const visible = createStore(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));
export const useVisible = () => useStore(visible);

// The width at which the style sheets change to the phone layout.
const phoneWidth = matchMedia("(max-width: 760px)");
const phone = createStore(phoneWidth.matches);
phoneWidth.addEventListener("change", () => phone.set(phoneWidth.matches));
export const usePhone = () => useStore(phone);

const now = createStore(Date.now());
setInterval(() => now.set(Date.now()), 1000);
export const useNow = () => useStore(now);

type Changes = Record<string, string | undefined>;

/** The URL's query, which holds what is selected. A change to an empty value removes the parameter. */
export function useSelection() {
  const [params, setParams] = useSearchParams();
  const changed = (changes: Changes) => {
    const next = new URLSearchParams(params);
    // The file and the checkout that are selected belong to the changes of one task, or of the run.
    if ("task" in changes || "tab" in changes) for (const key of ["file", "dir"]) next.delete(key);
    if ("tab" in changes) for (const key of ["page", "delivery", "order"]) next.delete(key);
    for (const [key, value] of Object.entries(changes)) {
      if (value) next.set(key, value);
      else next.delete(key);
    }
    return next;
  };
  return {
    get: (key: string) => params.get(key) ?? "",
    href: (changes: Changes) => `${location.pathname}?${changed(changes).toString()}`,
    set: (changes: Changes, replace = false) => setParams(changed(changes), { replace }),
  };
}
