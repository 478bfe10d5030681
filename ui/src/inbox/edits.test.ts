import { expect, test } from "vitest";
import type { ToolCall } from "../api/model";
import { splitEdits } from "./edits";

const diff = { path: "a", old_text: "x", new_text: "y" };
const input = { file_path: "a", old_string: "x", new_string: "y" };
const long = { file_path: "a", content: "z".repeat(5001) };

test.each<[string, ToolCall, unknown[], ToolCall]>([
  ["an edit that is given twice", { input, diffs: [diff], paths: ["a"], content: "a:\ny" }, [diff], { paths: [] }],
  [
    "a write whose diff may be of a part",
    { input: { filePath: "a", content: "y" }, diffs: [diff] },
    [diff, { path: "a", new_text: "y" }],
    {},
  ],
  [
    "an input that differs from the diff",
    { input: { ...input, new_string: "z" }, diffs: [diff] },
    [diff, { ...diff, new_text: "z" }],
    {},
  ],
  [
    "other fields, paths and content",
    { input: { ...input, path: "b", content: "c" }, paths: ["a", "b"], content: "note" },
    [diff],
    { input: { path: "b", content: "c" }, paths: ["b"], content: "note" },
  ],
  ["a tool that is no edit", { kind: "execute", input }, [], { input }],
  ["a line that a diff would cut", { input: long }, [], { kind: "edit", input: long }],
])("nothing is hidden of %s", (_, call, edits, rest) => {
  expect(splitEdits({ kind: "edit", ...call })).toEqual({ edits, rest });
});
