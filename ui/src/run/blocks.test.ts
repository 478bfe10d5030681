import { expect, test } from "vitest";
import type { Chunk } from "../api/types";
import { Blocks } from "./blocks";

function fold(chunks: Partial<Chunk>[]) {
  const blocks = new Blocks();
  for (const chunk of chunks) blocks.add({ time: "", attempt: 1, session: "s", agent: "a", kind: "text", ...chunk });
  return blocks.list;
}

test("prose is joined within its attempt, session and sub-agent", () => {
  const blocks = fold([
    { text: "a" },
    { text: "x", session: "other" },
    { text: "y", parent: "call" },
    { text: "b" },
    { text: "again", attempt: 2 },
  ]);
  expect(blocks.map(({ text }) => text)).toEqual(["ab", "x", "y", "again"]);
  expect(blocks.at(-1)?.opens).toBe(true);
});

test("a result goes to its call", () => {
  expect(
    fold([
      { kind: "tool_call", tool: "1", text: "first" },
      { kind: "tool_call", tool: "2", text: "second" },
      { kind: "tool_result", tool: "1", text: "no", failed: true },
      { kind: "tool_result", tool: "unannounced", text: "kept" },
    ]),
  ).toMatchObject([{ text: "first", output: "no", failed: true }, { text: "second" }, { output: "kept" }]);
});

test.each(["word ", "line\n", "😀", "x😀"])(
  "a long message of %j is cut into short blocks, and loses nothing",
  (text) => {
    const texts = fold(Array.from({ length: 20_000 }, () => ({ text }))).map((block) => block.text);
    expect(texts.join("")).toBe(text.repeat(20_000));
    expect(texts.filter((t) => t.length > 8001 || /\p{Surrogate}/u.test(t))).toEqual([]);
  },
);

test("code that is cut stays code", () => {
  const blocks = fold([{ text: "```go\n" + "f()\n\n".repeat(4000) + "```" }]);
  expect(blocks.map(({ text }) => text.slice(0, 3))).toEqual(["```", "```", "```"]);
});

test("a tool call with no result is over once its own session is prompted again", () => {
  const blocks = fold([
    { kind: "tool_call", tool: "1" },
    { kind: "tool_call", tool: "1", session: "other" },
    { kind: "prompt" },
    { kind: "tool_call", tool: "2" },
  ]);
  expect(blocks.map(({ overtaken }) => !!overtaken)).toEqual([true, false, false, false]);
});
