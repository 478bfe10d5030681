// What keeps a form from being sent or drawn, and where in it that is.
import type { ErrorSchema } from "@rjsf/utils";
import type { Schema } from "../api/model";
import type { Problem } from "../api/types";
import { asObject, decode, fieldsOf, isBegun, isEmptyText, isNullable, itemOf, kindOf } from "./schema";
import { listOf, membersOf, needsTyping, rowsOf } from "./schema";

/** A problem at a place: the names and indexes that lead there. */
export interface Fault {
  at: string[];
  message: string;
  /** Whether it is about the key of a map's row. */
  key?: boolean;
}

/** The places of a form that are blank and may not be, and the keys that it has twice. A run's input would take zero values unnoticed. */
export function blanks(schema: Schema, data: unknown, required = true, at: string[] = []): Fault[] {
  if (!isBegun(data) && (!required || isNullable(schema))) return [];
  const item = itemOf(schema);
  switch (kindOf(schema)) {
    case "object":
      return fieldsOf(schema).flatMap((f) =>
        blanks(f.member, membersOf(data).get(f.name), f.required, [...at, f.name]),
      );
    case "array":
      return listOf(data).flatMap((each, i) => blanks(item, each, true, [...at, String(i)]));
    case "map":
      return rowsOf(data).flatMap(({ key, value }, i, rows) => {
        const repeated = rows.findIndex((row) => row.key === key) < i;
        const message = key ? "This key is given twice" : "This is required";
        return [
          ...(!key || repeated ? [{ at: [...at, String(i), "key"], message, key: true }] : []),
          ...(isEmptyText(item, value) ? [] : blanks(item, value, true, [...at, String(i), "value"])),
        ];
      });
    default:
      return needsTyping(schema) && !isBegun(data) ? [{ at, message: "This is required" }] : [];
  }
}

const isObject = (value: unknown) => typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON(value);

/** The places of a value that the fields cannot show, so that going back to them would change it. */
export function misfits(schema: Schema, value: unknown, at: string[] = []): Fault[] {
  const kind = kindOf(schema);
  const unless = (fits: boolean, message: string) => (fits ? [] : [{ at, message }]);
  if (value === undefined || value === null || kind === "json") return [];
  const members = [...membersOf(value)];
  // Blank fields would stand for null.
  const shows = () =>
    unless(
      !isNullable(schema) || isBegun(decode(schema, value)),
      "would look blank in the fields, which send null for that; send it as JSON",
    );
  switch (kind) {
    case "object": {
      if (!isObject(value)) return unless(false, "must be an object");
      const inner = members.flatMap(([name, member]) => {
        const field = fieldsOf(schema).find((f) => f.name === name);
        return field
          ? misfits(field.member, member, [...at, name])
          : [{ at: [...at, name], message: "is not a field" }];
      });
      return inner.length > 0 ? inner : shows();
    }
    case "map":
    case "array":
      if (kind === "map" ? !isObject(value) : !Array.isArray(value))
        return unless(false, `must be ${kind === "map" ? "an object" : "a list"}`);
      return members.flatMap(([name, member]) => misfits(itemOf(schema), member, [...at, name]));
    case "string":
      if (typeof value !== "string") return unless(false, "must be a string");
      return [...unless(asObject(schema).enum?.includes(value) ?? true, "is none of the choices"), ...shows()];
    case "duration":
      return unless(["string", "number"].includes(typeof value) || JSON.isRawJSON(value), "must be a duration");
    case "number":
      return unless(typeof value === "number" || JSON.isRawJSON(value), "must be a number");
    default:
      return unless(typeof value === "boolean", "must be true or false");
  }
}

/** Finds the field of one of the server's problems. One about a place that has no field goes to the field that holds it. */
export function locate(schema: Schema, data: unknown, { path, message }: Problem): Fault {
  const steps = path
    .split("/")
    .slice(1)
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  const at: string[] = [];
  for (let step; (step = steps[0]) !== undefined; steps.shift()) {
    const [name, kind] = [step, kindOf(schema)];
    const field = kind === "object" && fieldsOf(schema).find((f) => f.name === name);
    const row = kind === "map" ? rowsOf(data).findIndex(({ key }) => key === name) : -1;
    if (field || kind === "array") {
      at.push(name);
      [schema, data] = [field ? field.member : itemOf(schema), membersOf(data).get(name)];
    } else if (row >= 0) {
      at.push(String(row), "value");
      [schema, data] = [itemOf(schema), rowsOf(data)[row]?.value];
    } else break;
  }
  return { at, message: `${steps.join(".") || "This"} ${message}` };
}

/** Faults as the form library takes them. */
export function errorTree(faults: Fault[]): ErrorSchema {
  type Tree = { __errors?: string[] } & Record<string, unknown>;
  const root: Tree = {};
  for (const { at, message } of faults) {
    const unsafe = at.findIndex((step) => step in Object.prototype);
    const tree = at.slice(0, unsafe < 0 ? undefined : unsafe).reduce((t, step) => (t[step] ??= {}) as Tree, root);
    (tree.__errors ??= []).push(message);
  }
  return root as ErrorSchema;
}
