import type { Question } from "../api/model";
import { Markdown } from "../kit/Markdown";
import { visibleLines } from "../kit/visible";
import { ToolCallView } from "./ToolCallView";

/** What is asked, with the tool call that a permission is about. */
export function Prompt({ question: q }: { question: Question }) {
  return (
    <>
      {/* What is to be allowed is shown to the letter: Markdown would hide a command's * and `. */}
      {q.mode === "permission" ? <p className="verbatim">{visibleLines(q.prompt)}</p> : <Markdown text={q.prompt} />}
      {q.detail && <ToolCallView call={q.detail} />}
    </>
  );
}
