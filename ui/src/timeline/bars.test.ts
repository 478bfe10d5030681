import { expect, test } from "vitest";
import type { Bar } from "../api/types";
import { arrange, ticks, totals, type Kind } from "./bars";

const bar = (name: string, phases: [Kind, number][], cost_usd?: number): Bar => ({
  run_id: "r",
  depth: 1,
  name,
  status: "done",
  start_ms: 0,
  phases: phases.map(([kind, duration_ms]) => ({ kind, duration_ms })),
  ...(cost_usd === undefined ? {} : { cost_usd }),
});

test("bars are ordered by the measure that is asked for", () => {
  const asks = bar("asks", [
    ["working", 1],
    ["person", 5],
    ["working", 2],
  ]);
  const bars = [bar("short", [["working", 4]], 2), asks, bar("long", [["slot", 9]], 1)];
  const names = (order: string) => arrange(bars, order).map(({ name }) => name);
  expect(names("")).toEqual(["short", "asks", "long"]);
  expect(names("constructor")).toEqual(names(""));
  expect(names("longest")).toEqual(["long", "asks", "short"]);
  expect(names("cost")).toEqual(["short", "long"]);
  expect(names("working")).toEqual(["short", "asks"]);
  expect(totals(asks)).toEqual([
    ["person", 5],
    ["working", 3],
  ]);
});

test("an axis has round times, whatever its length", () => {
  const hour = 3_600_000;
  expect(ticks(5.9 * hour, 6).map((at) => at / hour)).toEqual([0, 1, 2, 3, 4, 5]);
  expect(ticks(24 * 40 * hour, 3).map((at) => at / hour / 24)).toEqual([0, 14, 28]);
  expect(ticks(0, 6)).toEqual([0]);
});
