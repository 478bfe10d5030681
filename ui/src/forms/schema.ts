// Between a value's JSON Schema and the form in which it is typed. Numbers and free values are typed as text and
// sent as typed, so nothing is rounded, and the server judges what fits.
import type { ErrorSchema, RJSFSchema } from "@rjsf/utils";
import { objectText, plain } from "../api/json";
import type { Schema } from "../api/model";
import type { Problem } from "../api/types";
import { words } from "../kit/format";

type Kind = "object" | "array" | "string" | "boolean" | "number" | "json";

function kindOf(schema: Schema): Kind {
  if (typeof schema === "boolean") return "json";
  const [type, ...others] = [schema.type].flat().filter((t) => t !== "null");
  if (!type || others.length > 0) return "json";
  if (type === "object" && !schema.properties && schema.additionalProperties !== false) {
    return kindOf(schema.additionalProperties ?? true) === "json" ? "json" : "object";
  }
  return type === "integer" ? "number" : type;
}

const asObject = (schema: Schema): RJSFSchema => (typeof schema === "boolean" ? {} : schema);
const itemOf = (schema: RJSFSchema) => (Array.isArray(schema.items) ? true : (schema.items ?? true));
const memberOf = (schema: RJSFSchema, name: string): Schema =>
  schema.properties && Object.hasOwn(schema.properties, name)
    ? (schema.properties[name] ?? true)
    : (schema.additionalProperties ?? true);

/** The schema from which the form is drawn. */
export function formSchema(schema: Schema, title: string): RJSFSchema {
  const s = asObject(schema);
  const about = { title: s.title ?? title, description: s.description };
  switch (kindOf(schema)) {
    case "object": {
      const members = Object.entries(s.properties ?? {});
      return {
        ...about,
        type: "object",
        // A box that is not ticked, or a list with no items, is an answer too.
        required: s.required?.filter((name) => !["boolean", "array", "object"].includes(kindOf(memberOf(s, name)))),
        properties: Object.fromEntries(members.map(([name, member]) => [name, formSchema(member, words(name))])),
        additionalProperties: !!s.additionalProperties && formSchema(s.additionalProperties, "Value"),
      };
    }
    case "array":
      return { ...about, type: "array", items: formSchema(itemOf(s), "") };
    case "boolean":
      return { ...about, type: "boolean" };
    case "string":
      return { ...about, type: "string", ...(s.enum && { enum: s.enum }), $comment: s.format };
    case "number":
      return { ...about, type: "string", $comment: "number" };
    case "json":
      return { ...about, type: "string", $comment: "json" };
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

/** The JSON text of what a form holds, or undefined for what was left empty. */
export function encode(schema: Schema, data: unknown, required = true): string | undefined {
  const s = asObject(schema);
  const kind = kindOf(schema);
  const nullable = Array.isArray(s.type) && s.type.includes("null");
  switch (kind) {
    case "object": {
      const given = new Map(Object.entries(data ?? {}));
      const names = [...new Set([...Object.keys(s.properties ?? {}), ...(s.additionalProperties ? given.keys() : [])])];
      const members = (complete: boolean) =>
        objectText(
          Object.fromEntries(
            names.map((n) => [
              n,
              encode(memberOf(s, n), given.get(n), complete && (s.required?.includes(n) ?? !s.properties)),
            ]),
          ),
        );
      if (members(false) !== "{}") return members(true);
      if (!required) return undefined;
      return nullable && s.properties ? "null" : members(true);
    }
    case "array": {
      const items: unknown[] = Array.isArray(data) ? data : [];
      if (items.length === 0 && !required) return undefined;
      return `[${items.map((item) => encode(itemOf(s), item) ?? "null").join(",")}]`;
    }
    case "boolean":
      if (typeof data === "boolean" && (data || nullable)) return String(data);
      return required ? "false" : undefined;
    default:
      if (typeof data !== "string" || data === "") return required && nullable ? "null" : undefined;
      return kind === "string" ? JSON.stringify(data) : asTyped(data);
  }
}

/** Reverses encode: what the form holds for a value. */
export function decode(schema: Schema, value: unknown): unknown {
  const s = asObject(schema);
  const kind = kindOf(schema);
  if (value === null) return undefined;
  if (kind === "array") return Array.isArray(value) ? value.map((item) => decode(itemOf(s), item)) : undefined;
  if (kind === "object") {
    const members = typeof value === "object" ? Object.entries(value) : [];
    return Object.fromEntries(members.map(([name, member]) => [name, decode(memberOf(s, name), member)]));
  }
  if (kind === "boolean") return value === true;
  return kind === "string" ? plain(value) : JSON.stringify(value);
}

/** The required places that an encoded value leaves blank. A run's input would take zero values for them unnoticed. */
export function blanks(schema: Schema, value: unknown, path = ""): Problem[] {
  const s = asObject(schema);
  const kind = kindOf(schema);
  if (value === undefined || value === null) {
    const allowed = value === null && (kind === "json" || [s.type].flat().includes("null"));
    return allowed || !path ? [] : [{ path, message: "is required" }];
  }
  if (kind !== "object" && kind !== "array") return [];
  const given = new Map(Object.entries(value));
  return [...new Set([...(s.required ?? []), ...given.keys()])].flatMap((name) =>
    blanks(
      kind === "array" ? itemOf(s) : memberOf(s, name),
      given.get(name),
      `${path}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`,
    ),
  );
}

/** Puts problems at their fields. One about a place that has no field goes to the field that holds it. */
export function placeProblems(schema: Schema, problems: Problem[]): ErrorSchema {
  type Tree = { __errors?: string[] } & Record<string, unknown>;
  const root: Tree = {};
  for (const { path, message } of problems) {
    const steps = path
      .split("/")
      .slice(1)
      .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    let [tree, at] = [root, schema];
    for (let step; (step = steps[0]) !== undefined && !(step in Object.prototype); steps.shift()) {
      const kind = kindOf(at);
      const inner = kind === "array" ? itemOf(asObject(at)) : kind === "object" && memberOf(asObject(at), step);
      if (inner === false) break;
      [tree, at] = [(tree[step] ??= {}) as Tree, inner];
    }
    (tree.__errors ??= []).push(`${steps.join(".") || "This"} ${message}`);
  }
  return root as ErrorSchema;
}
