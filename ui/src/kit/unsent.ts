import { useEffect } from "react";

/** Has the browser ask before it drops what has been typed. */
export function useUnsent(unsent: boolean) {
  useEffect(() => {
    if (!unsent) return;
    const ask = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [unsent]);
}
