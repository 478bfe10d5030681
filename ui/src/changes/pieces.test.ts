import type { TokenNode } from "react-diff-view";
import { expect, test } from "vitest";
import { patchOf } from "./compare";
import { describe } from "./describe";
import { pieces } from "./pieces";

const header = "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n";
const signs = { normal: " ", insert: "+", delete: "-" };
const text = (tokens: TokenNode[] = []): string =>
  tokens.map((token) => (token.children ? text(token.children) : String(token.value))).join("");

/** The lines as they are drawn, each with its sign. */
const drawn = (path: string, patch: string, split: boolean) =>
  pieces(path, patch, split).flatMap((piece) => {
    const tokens = piece.tokens();
    return piece.hunk.changes.map((c) => {
      const n = c.type === "normal" ? c.newLineNumber : c.lineNumber;
      return signs[c.type] + text(tokens[c.type === "delete" ? "old" : "new"][n - 1]);
    });
  });

test.each(["a.go", "a.md", "a.html", "a.tsx", "a.sh", "constructor", "a.extend"])("%s keeps each line", (path) => {
  let seed = path.length;
  const random = (n: number) => (seed = (seed * 48271) % 2147483647) % n;
  const words = ["", "/*", "*/", '"', "`", "if x", "<b>", "\r", "-- a/f", "@@ -1 +1 @@", "😀", "\t", "y".repeat(1001)];
  const block = (sign: string, most: number) =>
    Array.from({ length: random(most) }, () => `${sign}${words[random(13)] ?? ""}${words[random(12)] ?? ""}`);
  const lines = Array.from({ length: 25 }, () => [" ", ...block(" ", 4), ...block("-", 50), ...block("+", 50)]).flat();
  const patch = `${header}@@ -70,9 +90,9 @@\n${lines.join("\n")}\n`;

  expect(drawn(path, patch, false)).toEqual(lines);
  for (const other of "+-") {
    const side = (all: string[]) => all.filter((line) => !line.startsWith(other));
    expect(side(drawn(path, patch, true))).toEqual(side(lines));
  }
  for (const split of [false, true])
    for (const piece of pieces(path, patch, split)) expect(piece.hunk.changes.length).toBeLessThan(50);
});

test("a line that is cut short, or has no end, says so", () => {
  const patch = `${header}@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+${"b".repeat(5002)}\n`;
  expect(drawn("f", patch, false)).toEqual(["-ano newline at the end", `+${"b".repeat(5000)}… and 2 more characters`]);
});

test("a file's text cannot pass for its header", () => {
  const patch = `${header}@@ -1 +1 @@\n-a\n+b\rold mode 100644\rnew mode 100755\n`;
  expect(describe({ path: "f", status: "modified", added: 1, removed: 1, patch })).toEqual([]);
});

test.each([2, 1500])("an edit of %i lines is drawn whole, whatever they look like", (n) => {
  const odd = ["-- a/f", "++ b/f", "@@ -1 +1 @@", "diff --git a/g b/g", "\\ No newline at end of file", "", "a\r"];
  const lines = [...odd, ...Array.from({ length: n }, (_, i) => `line ${i}`)];
  const all = `${lines.join("\n")}\n`;
  const shown = (old_text: string, new_text: string) => drawn("f", patchOf({ path: "f", old_text, new_text }), false);
  expect(shown("old\n", all)).toEqual(["-old", ...lines.map((line) => `+${line}`)]);
  expect(shown(all, "")).toEqual(lines.map((line) => `-${line}`));
  expect(shown(all, all)).toEqual([]);
});
