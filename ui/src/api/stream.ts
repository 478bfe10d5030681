import { createParser, type EventSourceMessage } from "eventsource-parser";
import { reach } from "./client";

/** The server speaks every 15 seconds, so a stream that is silent for this long has died unnoticed. */
const silence = 40_000;

interface Listener {
  /** Asked anew for each connection. */
  route: () => string;
  onOpen?: () => void;
  onEvent: (event: EventSourceMessage) => void;
  onBreak: (error: unknown) => void;
}

/** Reads server-sent events until the signal aborts, and connects again whenever the stream ends. */
export async function listen(signal: AbortSignal, { route, onOpen, onEvent, onBreak }: Listener) {
  const stopped = () => signal.aborted;
  for (let failures = 0; !stopped(); failures++) {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    signal.addEventListener("abort", hangUp);
    let watchdog = setTimeout(hangUp, silence);
    let cause: unknown;
    try {
      const reply = await reach(route(), { signal: connection.signal });
      const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
      const parser = createParser({ onEvent });
      failures = 0;
      onOpen?.();
      for (let part; (part = await reader?.read()) && !part.done;) {
        clearTimeout(watchdog);
        watchdog = setTimeout(hangUp, silence);
        parser.feed(part.value);
      }
    } catch (error) {
      cause = error;
    }
    clearTimeout(watchdog);
    signal.removeEventListener("abort", hangUp);
    if (stopped()) return;
    onBreak(cause);
    await new Promise((resolve) => setTimeout(resolve, Math.min(500 * 2 ** failures, 4000)));
  }
}
