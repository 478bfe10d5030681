import { expect, test } from "vitest";
import { layOut } from "./layout";

test("the way forward runs from left to right, and only loops go back", () => {
  const { corners, lines } = layOut(
    {
      start: "plan",
      edges: [
        ["review", ["constructor", "review", "名"]],
        ["plan", ["constructor", "名"]],
        ["constructor", ["review"]],
        ["名", []],
      ],
    },
    false,
  );
  const order = [...corners].sort(([, a], [, b]) => a.x - b.x).map(([name]) => name);
  expect(order).toEqual(["plan", "constructor", "review", "名"]);
  expect(lines.filter((line) => line.back).map((line) => line.to)).toEqual(["constructor", "review"]);
  for (const { path } of lines) expect(path).toMatch(/^M[\d\s,.QLc-]+$/);
});
