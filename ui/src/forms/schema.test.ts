import { expect, test } from "vitest";
import { parseExact } from "../api/json";
import type { Schema } from "../api/model";
import { blanks, errorTree, locate, misfits } from "./problems";
import { decode, encode, formSchema } from "./schema";

const object = (properties: Record<string, Schema>, ...required: string[]): Schema => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});
const mapOf = (value: Schema): Schema => ({ type: ["null", "object"], additionalProperties: value });
const list: Schema = { type: ["null", "array"], items: { type: "string" } };
const map = mapOf({ type: "integer" });
const inner = object({ on: { type: "boolean" }, name: { type: "string" } }, "on");
const places = (faults: { at: string[] }[]) => faults.map(({ at }) => at.join("."));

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
  [
    "false for a pointer only if it is chosen",
    object({ p: { type: ["null", "boolean"] } }),
    { p: "No" },
    '{"p":false}',
  ],
  ["a map", map, [{ key: "__proto__", value: "1" }], '{"__proto__":1}'],
  ["a row that is not ticked", object({ m: mapOf({ type: "boolean" }) }), { m: [{ key: "a" }] }, '{"m":{"a":false}}'],
  ["a row with no text", object({ m: mapOf({ type: "string" }) }), { m: [{ key: "a" }] }, '{"m":{"a":""}}'],
  ["an empty item in its place", list, [undefined, "b"], '[null,"b"]'],
  ["no field that a reload took away", object({ a: { type: "string" } }), { a: "x", gone: "y" }, '{"a":"x"}'],
])("a form sends %s", (_, schema, data, text) => {
  expect(encode(schema, data)).toBe(text);
});

test("required fields, items and keys may not stay blank, and no key comes twice", () => {
  const schema = object({ name: { type: "string" }, list, map, inner }, "name", "list", "map");
  const rows = [{ key: "A", value: "1" }, { key: "A", value: "2" }, { value: "3" }, { key: "B" }];
  expect(places(blanks(schema, { list: ["a", undefined], map: rows }))).toEqual([
    "name",
    "list.1",
    "map.1.key",
    "map.2.key",
    "map.3.value",
  ]);
});

test.each(['"5m"', "300000000000", '"0"', '""'])("the duration %s comes through its field as it is", (json) => {
  const schema: Schema = { type: "integer", format: "go-duration" };
  expect(misfits(schema, JSON.parse(json))).toEqual([]);
  expect(encode(schema, decode(schema, JSON.parse(json)))).toBe(json);
});

test("nothing is starred in a part that may be left out", () => {
  const named = object({ name: { type: "string" } }, "name");
  expect(formSchema(object({ a: named, b: named }, "a"), "").properties).toMatchObject({
    a: { required: ["name"] },
    b: { required: [] },
  });
});

test("a value that the fields would change does not go into them", () => {
  const schema = object({ urgent: { type: "boolean" }, note: { type: ["null", "string"] }, list, map });
  const value = { urgent: "true", urgnet: true, note: "", list: [1], map: { a: "1" } };
  expect(places(misfits(schema, value))).toEqual(["urgent", "urgnet", "note", "list.0", "map.a"]);
});

test("a problem goes to its field, or to the nearest one around it", () => {
  const schema = object({ "a/b": list, free: {}, map });
  const data = { map: [{ key: "x" }, { key: "y" }] };
  const paths = ["/a~1b/1", "/free/x/y", "/map/y", "/unknown", "/__proto__/x"];
  expect(errorTree(paths.map((path) => locate(schema, data, { path, message: "is wrong" })))).toEqual({
    "a/b": { 1: { __errors: ["This is wrong"] } },
    free: { __errors: ["x.y is wrong"] },
    map: { 1: { value: { __errors: ["This is wrong"] } } },
    __errors: ["unknown is wrong", "__proto__.x is wrong"],
  });
});

/** A Go type: its schema, a way to make JSON for it, and what Go reads from some JSON, with zero values filled in. */
interface GoType {
  schema: Schema;
  make: () => string;
  read: (value: unknown) => unknown;
}

function generator(seed: number) {
  const roll = (n: number) => (seed = (seed * 48271) % 2147483647) % n;
  const pick = <T>(...from: T[]) => from[roll(from.length)] as T;
  const some = <T>(make: (i: number) => T) => Array.from({ length: roll(4) }, (_, i) => make(i));
  // Node 20 garbles JSON.rawJSON beside text beyond Latin-1, so that case is a browser test.
  const texts = ['""', '"a"', '"true"', '"12"', '" x\\n"', '"newKey"', '"é"'];
  const numbers = ["0", "-3", "1.5", "9007199254740993", "1e400"];
  const anything = () => pick(...texts, ...numbers, "null", "true", "[1]", "{}", '{"typo":1}');
  const leaf = (type: "string" | "number" | "boolean", values: string[], zero: unknown): GoType => ({
    schema: { type },
    make: () => pick(...values),
    read: (value) => value ?? zero,
  });
  const kinds: ((depth: number) => GoType)[] = [
    () => leaf("string", texts, ""),
    () => leaf("number", numbers, 0),
    () => leaf("boolean", ["true", "false"], false),
    () => ({ schema: true, make: anything, read: (value) => value ?? null }),
    (depth) => {
      const { schema, make, read } = pick(...kinds.slice(0, 3), struct)(depth + 1);
      const { type, ...rest } = schema as { type: "string" };
      return {
        schema: { ...rest, type: ["null", type] },
        make: () => pick("null", make(), make()),
        read: (value) => (value === undefined || value === null ? null : read(value)),
      };
    },
    (depth) => {
      const item = type(depth + 1);
      return {
        schema: { type: ["null", "array"], items: item.schema },
        make: () => `[${some(item.make).join()}]`,
        read: (value) => (Array.isArray(value) ? value.map(item.read) : (value ?? [])),
      };
    },
    (depth) => {
      const item = type(depth + 1);
      const keys = ["a", "constructor", "a/b.c"];
      return {
        schema: mapOf(item.schema),
        make: () => `{${some((i) => `"${keys[i] ?? ""}":${item.make()}`).join()}}`,
        read: (value) =>
          typeof value === "object" || value === undefined
            ? Object.entries(value ?? {}).map(([key, each]) => [key, item.read(each)])
            : value,
      };
    },
    struct,
    struct,
  ];
  function struct(depth: number): GoType {
    const fields = some((i) => [`f${i}`, type(depth + 1)] as const);
    const properties = Object.fromEntries(fields.map(([name, { schema }]) => [name, schema]));
    return {
      schema: object(properties, ...Object.keys(properties).filter(() => roll(2))),
      make: () => `{${fields.flatMap(([name, { make }]) => (roll(5) ? [`"${name}":${make()}`] : [])).join()}}`,
      read(value) {
        if (value !== undefined && (typeof value !== "object" || Array.isArray(value))) return value;
        const given = (value ?? {}) as Record<string, unknown>;
        return { ...given, ...Object.fromEntries(fields.map(([name, { read }]) => [name, read(given[name])])) };
      },
    };
  }
  function type(depth: number): GoType {
    const { make, ...rest } = pick(...kinds.slice(0, depth > 2 ? 4 : undefined))(depth);
    return { ...rest, make: () => (roll(25) ? make() : anything()) };
  }
  return struct(0);
}

test("any value comes through the fields unchanged, or is refused", () => {
  const outcomes = { sent: 0, refused: 0 };
  for (let seed = 1; seed <= 3000; seed++) {
    const { schema, make, read } = generator(seed * 7919);
    const text = make();
    const value = parseExact(text);
    const data = decode(schema, value);
    if (misfits(schema, value).length + blanks(schema, data).length > 0) {
      outcomes.refused++;
      continue;
    }
    outcomes.sent++;
    const sent = encode(schema, data) ?? "null";
    expect(read(parseExact(sent)), `seed ${seed}: ${text} became ${sent}`).toEqual(read(value));
  }
  expect(outcomes.sent).toBeGreaterThan(2000);
  expect(outcomes.refused).toBeGreaterThan(100);
});
