import { useNow } from "./environment";
import { duration } from "./format";

/** A moment relative to now, with the date in its tooltip. */
export function Time({ at, future = false }: { at: string; future?: boolean }) {
  const past = useNow() - Date.parse(at);
  const ago = past < 10_000 ? "just now" : `${duration(past, 1)} ago`;
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {future ? `in ${duration(Math.max(1000, -past))}` : ago}
    </time>
  );
}

/** The time from one moment to another, or to now, less some milliseconds. */
export function Elapsed({ from, to, less = 0 }: { from: string; to: string | undefined; less?: number | undefined }) {
  const now = useNow();
  const start = Date.parse(from) + less;
  return duration(to ? Date.parse(to) - start : Math.max(1000, now - start));
}
