import { markEdits, tokenize, type ChangeData, type HunkData, type TokenNode } from "react-diff-view";
import { refractor } from "refractor";
import docker from "refractor/docker";
import toml from "refractor/toml";
import tsx from "refractor/tsx";

for (const language of [docker, toml, tsx]) refractor.register(language);

/** By a file's extension, or its name if it has none. Most are the name of a language already. */
const languages = new Map([
  ...refractor.listLanguages().map((name) => [name, name] as const),
  ...Object.entries({ rs: "rust", h: "c", cc: "cpp", hpp: "cpp", mjs: "js", cjs: "js", mts: "ts", pl: "perl" }),
]);

/** A longer line stays plain, and so do its neighbours if together they are longer than mostColoured. */
const longestColoured = 1000;
const mostColoured = 60_000;

/** The tokens of consecutive lines: their syntax, and the words in which a line differs from the one that it replaces. */
export function colour(path: string, lines: ChangeData[]): Map<ChangeData, TokenNode[] | undefined> {
  const short = lines.filter((line) => line.content.length <= longestColoured);
  if (short.reduce((n, line) => n + line.content.length, 0) > mostColoured) return new Map();

  // The viewer works through a file from its first line, so these are numbered from 1.
  let [old, now] = [0, 0];
  const changes = short.map((line): ChangeData =>
    line.type === "normal"
      ? { ...line, oldLineNumber: ++old, newLineNumber: ++now }
      : { ...line, lineNumber: line.type === "delete" ? ++old : ++now },
  );
  const hunks: HunkData[] = [{ content: "", oldStart: 1, newStart: 1, oldLines: old, newLines: now, changes }];
  const tokens = tokenize(hunks, {
    highlight: true,
    language: languages.get(path.split(/[./]/).at(-1)?.toLowerCase() ?? "") ?? "plain",
    // The viewer expects a list of nodes, as an earlier release of the library gave.
    refractor: { highlight: (text: string, language: string) => refractor.highlight(text, language).children },
    enhancers: [markEdits(hunks, { type: "line" })],
  });
  [old, now] = [0, 0];
  return new Map(
    short.map((line) => {
      if (line.type !== "insert") old++;
      return [line, line.type === "delete" ? tokens.old[old - 1] : tokens.new[now++]];
    }),
  );
}
