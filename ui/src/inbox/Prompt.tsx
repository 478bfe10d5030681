import type { Question } from "../api/model";
import { Code } from "../kit/Code";
import { Markdown } from "../kit/Markdown";

/** What is asked, with the tool call that a permission is about. */
export function Prompt({ question: q }: { question: Question }) {
  return (
    <>
      {/* What is to be allowed is shown to the letter: Markdown would hide a command's * and `. */}
      {q.mode === "permission" ? <p className="verbatim">{q.prompt}</p> : <Markdown text={q.prompt} />}
      {!!q.detail?.paths?.length && <Code text={q.detail.paths.join("\n")} />}
      {q.detail?.input !== undefined && <Code text={JSON.stringify(q.detail.input, null, 2)} language="json" />}
      {q.detail?.content && <Code text={q.detail.content} />}
    </>
  );
}
