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

test.each([false, true])("the Finally node stands after all others, inside the frame (downward: %s)", (downward) => {
  const edges: [string, string[]][] = [
    ["tidy", []],
    ["plan", ["work"]],
    ["work", []],
  ];
  const { corners, width, height } = layOut({ start: "plan", edges, extraLines: [4, 0, 1], last: "tidy" }, downward);
  const [along, size] = downward ? (["y", "height"] as const) : (["x", "width"] as const);
  const boxes = [...corners].sort(([, a], [, b]) => a[along] - b[along]);
  expect(boxes.map(([name]) => name)).toEqual(["plan", "work", "tidy"]);
  let end = 0;
  for (const [, box] of boxes) {
    expect(box[along]).toBeGreaterThan(end);
    end = box[along] + box[size];
    expect(Math.min(box.x, box.y, width - box.x - box.width, height - box.y - box.height)).toBeGreaterThan(0);
  }
});
