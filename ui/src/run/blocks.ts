import type { Chunk } from "../api/types";

/** A row of a transcript. Blocks never change: a longer one takes the place of the shorter. */
export interface Block extends Chunk {
  text: string;
  /** The first block of its attempt or, where sessions take turns, of this turn. */
  opens: boolean;
  /** A tool call's outcome, once it has one. */
  output?: string;
  /** Whether a tool call's session has had another prompt since, as it does after an interruption. */
  overtaken?: boolean;
}

// Prose is parsed again as it grows, so a long message is cut: at a paragraph if there is one, or else anywhere.
const softLimit = 2000;
const hardLimit = 8000;

const inFence = (text: string) => (text.match(/^ *```/gm)?.length ?? 0) % 2 === 1;

function cut(text: string): [head: string, rest: string] | undefined {
  if (text.length <= softLimit) return undefined;
  const paragraph = text.lastIndexOf("\n\n", hardLimit);
  if (paragraph > 0 && !inFence(text.slice(0, paragraph))) return [text.slice(0, paragraph), text.slice(paragraph + 2)];
  if (text.length <= hardLimit) return undefined;
  const gap = [text.lastIndexOf("\n", hardLimit), text.lastIndexOf(" ", hardLimit)].find((at) => at > softLimit);
  const at = gap === undefined ? hardLimit - Number((text.codePointAt(hardLimit - 1) ?? 0) > 0xffff) : gap + 1;
  const head = text.slice(0, at);
  return [head, (inFence(head) ? "```\n" : "") + text.slice(at)];
}

/** Folds a stream of chunks into blocks: prose is joined, and a tool's result goes to its call. */
export class Blocks {
  readonly list: Block[] = [];
  /** Indexes in the list: of each voice's last block, and of the calls that await a result. */
  readonly #last = new Map<string, number>();
  readonly #calls = new Map<string, number>();

  add(chunk: Chunk) {
    const text = chunk.text ?? "";
    const session = `${chunk.attempt} ${chunk.session}`;
    const voice = `${session} ${chunk.parent ?? ""}`;
    const tool = `${session} ${chunk.tool ?? ""}`;

    if (chunk.kind === "tool_result") {
      const at = this.#calls.get(tool) ?? this.#push(voice, { ...chunk, kind: "tool_call" }, "Tool call");
      this.#calls.delete(tool);
      this.list[at] = { ...(this.list[at] as Block), output: text, failed: chunk.failed };
    } else if (chunk.kind === "text" || chunk.kind === "thought") {
      const last = this.#last.get(voice) ?? -1;
      let at = this.list[last]?.kind === chunk.kind ? last : this.#push(voice, chunk, "");
      let whole = (this.list[at] as Block).text + text;
      for (let parts; (parts = cut(whole)); whole = parts[1]) {
        this.list[at] = { ...(this.list[at] as Block), text: parts[0] };
        at = this.#push(voice, chunk, "");
      }
      this.list[at] = { ...(this.list[at] as Block), text: whole };
    } else {
      if (chunk.kind === "prompt") this.#overtake(session);
      const at = this.#push(voice, chunk, text);
      if (chunk.kind === "tool_call") this.#calls.set(tool, at);
    }
  }

  #overtake(session: string) {
    for (const [tool, at] of this.#calls)
      if (tool.startsWith(`${session} `)) this.list[at] = { ...(this.list[at] as Block), overtaken: true };
  }

  #push(voice: string, chunk: Chunk, text: string) {
    const before = this.list.at(-1);
    const at = this.list.length;
    this.list.push({ ...chunk, text, opens: before?.attempt !== chunk.attempt || before.session !== chunk.session });
    this.#last.set(voice, at);
    return at;
  }
}
