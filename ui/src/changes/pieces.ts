// Cuts a patch into pieces, so that only those in view are coloured and drawn.
import { parseDiff, type ChangeData, type HunkData, type HunkTokens, type TokenNode } from "react-diff-view";
import { count } from "../kit/format";
import { colour } from "./colour";
import { longestLine } from "../kit/visible";

const pieceLines = 40;
/** Colours are worked out for more lines than a piece has, so that a long comment or string mostly stays one. */
const colouredLines = 400;

export interface Piece {
  /** A hunk's first piece has its heading. */
  heading: string | undefined;
  hunk: HunkData;
  tokens: () => HunkTokens;
}

/** Cuts lines into lists of about size, but never between a line and the one that replaces it. */
function cut(changes: ChangeData[], size: number) {
  const lists: ChangeData[][] = [];
  for (const change of changes) {
    const list = lists.at(-1);
    if (list && (list.length < size || (change.type === "insert" && list.at(-1)?.type === "delete"))) list.push(change);
    else lists.push([change]);
  }
  return lists;
}

/** Gives git's order again to lines that were paired: in each block, those that went and then those that came. */
function unpair(changes: ChangeData[]) {
  const ordered: ChangeData[] = [];
  const came: ChangeData[] = [];
  for (const change of changes) {
    if (change.type === "normal") for (const line of came.splice(0)) ordered.push(line);
    (change.type === "insert" ? came : ordered).push(change);
  }
  return ordered.concat(came);
}

const note = (value: string): TokenNode => ({ type: "note", value });

export function pieces(path: string, patch: string, split: boolean): Piece[] {
  // A file that became a link, or the reverse, is two files in its patch.
  return parseDiff(patch, { nearbySequences: "zip" }).flatMap((file) => {
    const last = (other: ChangeData["type"]) => file.hunks.at(-1)?.changes.findLast(({ type }) => type !== other);
    const unended = [!file.oldEndingNewLine && last("insert"), !file.newEndingNewLine && last("delete")];

    return file.hunks.flatMap((hunk) => {
      const passages = new Map<ChangeData, { lines: ChangeData[]; colours?: ReturnType<typeof colour> }>();
      for (const lines of cut(hunk.changes, colouredLines)) {
        const passage = { lines };
        for (const line of lines) passages.set(line, passage);
      }
      function tokensOf(change: ChangeData) {
        const passage = passages.get(change);
        const over = change.content.length - longestLine;
        const coloured = passage && over <= 0 && (passage.colours ??= colour(path, passage.lines)).get(change);
        return [
          // The viewer draws a line of one token only if that is text.
          { type: "text", value: "" },
          ...(coloured || [{ type: "text", value: change.content.slice(0, longestLine) }]),
          ...(over > 0 ? [note(`… and ${count(over)} more characters`)] : []),
          ...(unended.includes(change) ? [note("no newline at the end")] : []),
        ];
      }
      return cut(split ? hunk.changes : unpair(hunk.changes), pieceLines).map((changes, i) => ({
        heading: i === 0 ? hunk.content.slice(0, 300) : undefined,
        hunk: { ...hunk, changes },
        tokens() {
          const tokens: HunkTokens = { old: [], new: [] };
          for (const change of changes) {
            const line = tokensOf(change);
            if (change.type === "normal") tokens.old[change.oldLineNumber - 1] = line;
            if (change.type === "normal") tokens.new[change.newLineNumber - 1] = line;
            else tokens[change.type === "delete" ? "old" : "new"][change.lineNumber - 1] = line;
          }
          return tokens;
        },
      }));
    });
  });
}
