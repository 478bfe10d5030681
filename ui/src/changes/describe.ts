import type { FileDiff } from "../api/types";
import { visible } from "../kit/visible";

const kinds: Record<string, string | undefined> = {
  100644: "an ordinary file",
  100755: "an executable file",
  120000: "a symbolic link",
  160000: "a submodule",
};

/** What a file's lines leave unsaid, a sentence each. */
export function describe(file: FileDiff): string[] {
  const patch = file.patch ?? "";
  // A line of a file has a sign or a space before it. The m flag would take a carriage return in it for a line's end.
  const mode = (label: string) => new RegExp(`\\n(?:${label}) (\\d{6})(?:\\n|$)`).exec(patch)?.[1];
  const kind = (mode: string) => kinds[mode] ?? `a file of mode ${mode}`;
  const before = mode("old mode|deleted file mode");
  const after = mode("new mode|new file mode");
  const kept = mode("index \\S+");
  const unusual = (mode: string | undefined) => (mode && mode !== "100644" ? ` as ${kind(mode)}` : "");
  const bare = !!patch && !file.binary && !patch.includes("\n@@ ");
  return [
    file.status === "added" && `Added${unusual(after)}.`,
    file.status === "deleted" && `Deleted${unusual(before)}.`,
    file.status === "renamed" && `Renamed from ${visible(file.old_path ?? "")}.`,
    before && after && `Changed from ${kind(before)} (${before}) to ${kind(after)} (${after}).`,
    kept && !kept.startsWith("100") && `This is ${kind(kept)}.`,
    bare && (file.status === "added" || file.status === "deleted" ? "It is empty." : "Its content is the same."),
    file.binary && "It is binary, so it has no lines to show.",
    file.patch_base64 && !file.binary && "It is not UTF-8, so some characters are shown as �.",
    file.masked && "A secret is masked in it. The file holds the secret itself.",
    file.omitted && `Its diff is left out: ${file.omitted}`,
  ].filter((remark): remark is string => !!remark);
}
