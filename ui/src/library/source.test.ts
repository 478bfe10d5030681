import { expect, test } from "vitest";
import { sourceOf } from "./source";

test.each([
  ["example.com/m/a/nodes.go", "a/nodes.go"],
  ["example.com/m/a/b/nodes.go", "a/b/nodes.go"],
  ["/home/me/m/nodes.go", "nodes.go"],
  ["example.com/m/a/other.go", undefined],
])("the node of %s is in %s", (file, want) => {
  const files = ["a/b/nodes.go", "a/nodes.go", "nodes.go"].map((path) => ({ path }));
  expect(sourceOf(file, files)?.path).toBe(want);
});
