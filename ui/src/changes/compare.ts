import { structuredPatch } from "diff";
import type { FileEdit } from "../api/model";

/** Beyond this many changed lines a comparison would hold up the page, and all lines count as changed. */
const maxEditLength = 1000;

const hunks = (from: string, to: string) => structuredPatch("f", "f", from, to, "", "", { maxEditLength })?.hunks;

function whole(sign: string, text: string) {
  const lines = text ? text.replace(/\n$/, "").split("\n") : [];
  const end = text && !text.endsWith("\n") ? ["\\ No newline at end of file"] : [];
  return { count: lines.length, lines: [...lines.map((line) => sign + line), ...end] };
}

function replacement(from: string, to: string) {
  const [went, came] = [whole("-", from), whole("+", to)];
  return [
    { oldStart: 1, oldLines: went.count, newStart: 1, newLines: came.count, lines: went.lines.concat(came.lines) },
  ];
}

/** An edit as git would print it. */
export function patchOf({ old_text = "", new_text }: FileEdit) {
  // A part of a file mostly ends within a line, which says nothing of the file's end.
  const end = [old_text, new_text].every((text) => text && !text.endsWith("\n")) ? "\n" : "";
  const [from, to] = [old_text + end, new_text + end];
  const all = (hunks(from, to) ?? replacement(from, to)).map(
    (h) => `@@ -${h.oldStart},${h.oldLines} +${h.newStart},${h.newLines} @@\n${h.lines.join("\n")}\n`,
  );
  return `diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n${all.join("")}`;
}
