import { useSyncExternalStore } from "react";

/** A value that lives outside React, and that components can follow. */
export function createStore<T>(value: T) {
  const listeners = new Set<() => void>();
  const subscribe = (listener: () => void) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  };
  const get = () => value;
  const set = (next: T) => {
    value = next;
    for (const listener of listeners) listener();
  };
  return { get, set, subscribe };
}

export const useStore = <T>(store: ReturnType<typeof createStore<T>>) =>
  useSyncExternalStore(store.subscribe, store.get);

/** A store that this browser remembers. */
export function createPreference(name: string, initial: string) {
  const store = createStore(localStorage.getItem(`trellis.${name}`) ?? initial);
  store.subscribe(() => localStorage.setItem(`trellis.${name}`, store.get()));
  return store;
}
