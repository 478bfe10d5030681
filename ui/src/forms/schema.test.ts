import { expect, test } from "vitest";
import type { Schema } from "../api/model";
import { blanks, decode, encode, placeProblems } from "./schema";

const object = (properties: Record<string, Schema>, ...required: string[]): Schema => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});
const list: Schema = { type: ["null", "array"], items: { type: "string" } };
const map: Schema = { type: ["null", "object"], additionalProperties: { type: "integer" } };
const inner = object({ on: { type: "boolean" }, name: { type: "string" } }, "on");

test.each<[string, Schema, unknown, string | undefined]>([
  ["a number, exactly", { type: "integer" }, "9007199254740993", "9007199254740993"],
  ["what is no number, for the server to refuse", { type: "number" }, "1,5", '"1,5"'],
  ["a string that looks like JSON", { type: "string" }, "true", '"true"'],
  ["any value as JSON", {}, '{"a": 1}', '{"a": 1}'],
  ["any value as plain text", true, "fix it", '"fix it"'],
  ["nothing for an empty field", { type: "string" }, "", undefined],
  [
    "required blanks",
    object({ b: { type: "boolean" }, list, map }, "b", "list", "map"),
    {},
    '{"b":false,"list":[],"map":{}}',
  ],
  ["no optional blanks", object({ b: { type: "boolean" }, list, map, inner }), { b: false, inner: {} }, "{}"],
  [
    "an optional object whole, once begun",
    object({ inner }),
    { inner: { name: "x" } },
    '{"inner":{"on":false,"name":"x"}}',
  ],
  ["null for an empty pointer", object({ p: { type: ["null", "string"] } }, "p"), {}, '{"p":null}'],
  ["a map", map, { constructor: "1" }, '{"constructor":1}'],
  ["an empty item in its place", list, [undefined, "b"], '[null,"b"]'],
  ["no field that a reload took away", object({ a: { type: "string" } }), { a: "x", gone: "y" }, '{"a":"x"}'],
])("a form sends %s", (_, schema, data, text) => {
  expect(encode(schema, data)).toBe(text);
});

test("a value comes through the fields unchanged", () => {
  const schema = object({ list, map, inner, free: {} });
  const value = { list: ["1"], map: { n: 2 }, inner: { on: true, name: "x" }, free: "3" };
  expect(encode(schema, decode(schema, value))).toBe(JSON.stringify(value));
});

test("required fields and items may not stay blank, unless they can be null", () => {
  const schema = object({ name: { type: "string" }, list, map, inner }, "name", "list", "map");
  expect(blanks(schema, { list: ["a", null], map: null }).map(({ path }) => path)).toEqual(["/name", "/list/1"]);
});

test("a problem goes to its field, or to the nearest one around it", () => {
  const schema = object({ "a/b": list, free: {} });
  const paths = ["/a~1b/1", "/free/x/y", "/unknown", "/__proto__/x"];
  expect(
    placeProblems(
      schema,
      paths.map((path) => ({ path, message: "is wrong" })),
    ),
  ).toEqual({
    "a/b": { 1: { __errors: ["This is wrong"] } },
    free: { __errors: ["x.y is wrong"] },
    __errors: ["unknown is wrong", "__proto__.x is wrong"],
  });
});
