import { expect, test } from "vitest";
import { dollars } from "./format";

// The command line's test has the same cases.
test.each([
  [0, "$0.00"],
  [0.125, "$0.13"],
  [0.615, "$0.62"],
  [2.5, "$2.50"],
  [0.00125, "$0.0013"],
  [0.00004, "<$0.0001"],
])("%d dollars read %s", (usd, text) => {
  expect(dollars(usd)).toBe(text);
});
