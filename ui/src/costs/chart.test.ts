import { expect, test } from "vitest";
import { chartOf, mondayOf } from "./chart";

const row = (day: string, workflow: string, cost_usd: number) => ({
  day,
  workflow,
  cost_usd,
  sessions: 1,
  unreported: 0,
});

test("a week begins on Monday", () => {
  expect(["2026-03-01", "2026-03-02", "2027-01-01"].map(mondayOf)).toEqual(["2026-02-23", "2026-03-02", "2026-12-28"]);
});

test("days with no cost keep their place, and the cheapest names share a series", () => {
  const rows = [1, 2, 3, 4, 5, 6].map((usd) => row("2026-03-01", `w${usd}`, usd));
  expect(chartOf([row("2026-02-27", "w1", 0.5), ...rows], "day", "workflow", "2026-02-27", "2026-03-01")).toEqual({
    style: "bar",
    labels: ["Feb 27", "Feb 28", "Mar 1"],
    series: [
      { name: "w6", values: [0, 0, 6] },
      { name: "w5", values: [0, 0, 5] },
      { name: "w4", values: [0, 0, 4] },
      { name: "w3", values: [0, 0, 3] },
      { name: "2 others", values: [0.5, 0, 3] },
    ],
  });
});
