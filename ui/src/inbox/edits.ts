// Finds the changes to files in a tool call, and what is left of the call beside them.
import type { FileEdit, ToolCall } from "../api/model";
import { longestLine } from "../kit/visible";

/** The names that agents give to the parts of an edit. */
const names = {
  path: ["file_path", "filePath", "path"],
  old: ["old_string", "oldString"],
  new: ["new_string", "newString"],
  whole: ["content"],
};

/** The edit that an input describes, and the input's other fields. */
function readInput(input: unknown) {
  const fields = Object.entries(typeof input === "object" ? (input ?? {}) : {});
  const text = (among: string[]) =>
    fields.find((field): field is [string, string] => among.includes(field[0]) && typeof field[1] === "string");
  const [path, old] = [text(names.path), text(names.old)];
  const next = text(old ? names.new : names.whole);
  if (!path || !next) return undefined;
  const others = fields.filter((field) => field !== path && field !== old && field !== next);
  const edit: FileEdit = { path: path[1], old_text: old?.[1], new_text: next[1] };
  return { edit, others: others.length > 0 ? Object.fromEntries(others) : undefined };
}

/** A diff would cut a longer line short. */
const drawable = ({ old_text = "", new_text }: FileEdit) =>
  [old_text, new_text].every((text) => text.split("\n").every((line) => line.length <= longestLine));

/** Leaves out of the rest only what an edit says to the letter, so an input that differs from the agent's own diff is shown too. */
export function splitEdits(call: ToolCall): { edits: FileEdit[]; rest: ToolCall } {
  const diffs = call.diffs ?? [];
  const read = call.kind === "edit" ? readInput(call.input) : undefined;
  const repeats = ({ path, old_text, new_text }: FileEdit) =>
    diffs.some((d) => d.path === path && d.new_text === new_text && d.old_text === old_text);
  const edits = read && !repeats(read.edit) ? [...diffs, read.edit] : diffs;
  if (!edits.every(drawable)) return { edits: [], rest: call };
  // This is how the host spells diffs as text.
  const spelt = diffs.map(({ path, new_text }) => `${path}:\n${new_text}`).join("\n");
  return {
    edits,
    rest: {
      paths: call.paths?.filter((path) => !edits.some((edit) => edit.path === path)),
      input: read ? read.others : call.input,
      content: call.content === spelt ? undefined : call.content,
    },
  };
}
