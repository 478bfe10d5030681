import { QueryClient } from "@tanstack/react-query";
import { hasCode } from "./client";

export const cache = new QueryClient({
  defaultOptions: {
    // The server is often on this machine, so whether the browser is online says nothing.
    mutations: { networkMode: "always" },
    queries: {
      networkMode: "always",
      // Events say when to read again.
      staleTime: Infinity,
      refetchOnWindowFocus: false,
      // Sharing would copy the exact numbers of parseExact into ordinary objects.
      structuralSharing: false,
      retry: (count, error) => count < 2 && hasCode(error, "unreachable", "unavailable"),
    },
  },
});

/** The keys that are being read again, each with whether it has changed once more since. */
const refreshing = new Map<string, boolean>();

/**
 * Reads again what is under a key. However often this is called, one read of the key is under way at a time, with
 * a rest after it that grows with its cost, and the last change is always followed by a read.
 */
export function refresh(...queryKey: string[]) {
  const id = JSON.stringify(queryKey);
  const idle = !refreshing.has(id);
  refreshing.set(id, true);
  if (!idle) return;
  void (async () => {
    while (refreshing.get(id)) {
      // A read that began before the change may miss it.
      refreshing.set(id, cache.isFetching({ queryKey }) > 0);
      const began = performance.now();
      await cache.invalidateQueries({ queryKey }, { cancelRefetch: false });
      const rest = Math.min(400 + 2 * (performance.now() - began), 4000);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    refreshing.delete(id);
  })();
}
