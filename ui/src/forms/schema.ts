// Between a value's JSON Schema and the form in which it is typed. Numbers and free values are typed as text and
// sent as typed, so nothing is rounded, and the server judges what fits.
import type { RJSFSchema } from "@rjsf/utils";
import { objectText } from "../api/json";
import type { Schema } from "../api/model";
import { words } from "../kit/format";

/** A map is drawn as a list of rows, and a boolean that may be null as a choice, which may be left open. */
type Kind = "object" | "map" | "array" | "string" | "boolean" | "choice" | "number" | "duration" | "json";

export const asObject = (schema: Schema): RJSFSchema => (typeof schema === "boolean" ? {} : schema);
export const isNullable = (schema: Schema) => [asObject(schema).type].flat().includes("null");

export function kindOf(schema: Schema): Kind {
  if (typeof schema === "boolean") return "json";
  const [type, ...others] = [schema.type].flat().filter((t) => t !== "null");
  if (!type || others.length > 0) return "json";
  if (type === "object" && !schema.properties && schema.additionalProperties !== false) {
    return kindOf(schema.additionalProperties ?? true) === "json" ? "json" : "map";
  }
  if (type === "boolean" && isNullable(schema)) return "choice";
  if (type === "integer" && schema.format === "go-duration") return "duration";
  return type === "integer" ? "number" : type;
}

export function itemOf(schema: Schema): Schema {
  const { items, additionalProperties } = asObject(schema);
  return (kindOf(schema) === "map" ? additionalProperties : Array.isArray(items) ? true : items) ?? true;
}

/** An object's fields, each with whether it is required. */
export function fieldsOf(schema: Schema) {
  const { properties = {}, required = [] } = asObject(schema);
  return Object.entries(properties).map(([name, member]) => ({ name, member, required: required.includes(name) }));
}

export interface Row {
  key?: string;
  value?: unknown;
}

export const listOf = (data: unknown): unknown[] => (Array.isArray(data) ? data : []);
export const rowsOf = (data: unknown) => listOf(data).map((row) => (row ?? {}) as Row);
export const membersOf = (data: unknown) =>
  new Map<string, unknown>(typeof data === "object" ? Object.entries(data ?? {}) : []);

/** Whether a field of this type that is left blank gives no value at all. A box that is not ticked, or a list with no items, is one. */
export const needsTyping = (schema: Schema) =>
  ["string", "number", "duration", "json"].includes(kindOf(schema)) && !isNullable(schema);

/** The schema from which the form is drawn. Nothing is starred within a part that may be left out. */
export function formSchema(schema: Schema, title: string, needed = true): RJSFSchema {
  const s = asObject(schema);
  const about = { title: s.title ?? title, description: s.description };
  switch (kindOf(schema)) {
    case "object": {
      const fields = fieldsOf(schema).map((f) => ({ ...f, required: f.required && needed && !isNullable(schema) }));
      return {
        ...about,
        type: "object",
        required: fields.filter((f) => f.required && needsTyping(f.member)).map((f) => f.name),
        properties: Object.fromEntries(fields.map((f) => [f.name, formSchema(f.member, words(f.name), f.required)])),
        additionalProperties: false,
      };
    }
    case "map": {
      const properties = { key: { title: "Key", type: "string" as const }, value: formSchema(itemOf(schema), "Value") };
      return { ...about, type: "array", items: { title: "", type: "object", properties } };
    }
    case "array":
      return { ...about, type: "array", items: formSchema(itemOf(schema), "") };
    case "boolean":
      return { ...about, type: "boolean" };
    case "choice":
      return { ...about, type: "string", enum: ["Yes", "No"] };
    case "string":
      return { ...about, type: "string", ...(s.enum && { enum: s.enum }), $comment: s.format };
    case "number":
    case "duration":
    case "json":
      return { ...about, type: "string", $comment: kindOf(schema) };
  }
}

/** Text that is no JSON goes as a string, which the server takes, or refuses at its field. */
function asTyped(text: string) {
  try {
    JSON.parse(text);
    return text;
  } catch {
    return JSON.stringify(text);
  }
}

/** Whether anything has been typed, ticked or added. */
export function isBegun(data: unknown): boolean {
  if (Array.isArray(data)) return data.length > 0;
  return typeof data === "object" ? [...membersOf(data).values()].some(isBegun) : !!data;
}

/** A row of a map stands for an entry, so its text may be empty. */
export const isEmptyText = (schema: Schema, data: unknown) =>
  kindOf(schema) === "string" && !isNullable(schema) && !asObject(schema).enum && !data;

/** The JSON text of what a form holds, or undefined for what was left empty. */
export function encode(schema: Schema, data: unknown, required = true): string | undefined {
  const kind = kindOf(schema);
  const item = itemOf(schema);
  if (!isBegun(data)) {
    if (!required || needsTyping(schema)) return undefined;
    if (isNullable(schema) && kind !== "array" && kind !== "map") return "null";
  }
  switch (kind) {
    case "object": {
      const given = membersOf(data);
      return objectText(
        Object.fromEntries(fieldsOf(schema).map((f) => [f.name, encode(f.member, given.get(f.name), f.required)])),
      );
    }
    case "map":
      return `{${rowsOf(data)
        .map(
          ({ key = "", value }) =>
            `${JSON.stringify(key)}:${isEmptyText(item, value) ? '""' : (encode(item, value) ?? "null")}`,
        )
        .join(",")}}`;
    case "array":
      return `[${listOf(data)
        .map((each) => encode(item, each) ?? "null")
        .join(",")}]`;
    case "boolean":
      return String(data === true);
    case "choice":
      return String(data === "Yes");
    case "string":
      return JSON.stringify(data);
    default:
      return asTyped(String(data));
  }
}

/** Reverses encode: what the form holds for a value. misfits says what that would lose. */
export function decode(schema: Schema, value: unknown): unknown {
  const kind = kindOf(schema);
  if (value === undefined || (value === null && kind !== "json")) return undefined;
  switch (kind) {
    case "object": {
      const given = membersOf(value);
      return Object.fromEntries(fieldsOf(schema).map((f) => [f.name, decode(f.member, given.get(f.name))]));
    }
    case "map":
      return [...membersOf(value)].map(([key, each]): Row => ({ key, value: decode(itemOf(schema), each) }));
    case "array":
      return listOf(value).map((each) => decode(itemOf(schema), each));
    case "choice":
      return value ? "Yes" : "No";
    case "boolean":
    case "string":
      return value;
    case "duration":
      return typeof value === "string" && value && asTyped(value) !== value ? value : JSON.stringify(value);
    default:
      return JSON.stringify(value);
  }
}
