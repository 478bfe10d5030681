import { lazy, Suspense, useMemo } from "react";
import { ErrorBoundary } from "react-error-boundary";
import type { FileEdit, ToolCall } from "../api/model";
import { visible, visibleLines } from "../kit/visible";
import { Code, mostShown, Value } from "../kit/Code";
import { Failure, Loading } from "../kit/states";
import { splitEdits } from "./edits";

const EditPatch = lazy(() => import("../changes/EditPatch"));

function remark({ old_text, new_text }: FileEdit) {
  if (old_text === undefined)
    return `Replaces all that the file holds, if it exists${new_text ? "" : ", with nothing"}.`;
  return old_text === new_text ? "No line changes." : "Lines are counted within the text that the agent sent.";
}

/** What a permission is about. Changes to files are diffs, and all else is shown as it came. */
export function ToolCallView({ call }: { call: ToolCall }) {
  const { edits, rest } = useMemo(() => splitEdits(call), [call]);
  const cut = useMemo(() => visibleLines(JSON.stringify(rest, null, 2)).length > mostShown, [rest]);
  return (
    <>
      {!!rest.paths?.length && <Code text={rest.paths.map(visible).join("\n")} />}
      {edits.map((edit, i) => (
        <div key={i} className="card file-edit">
          <p className="patch-remark">
            <code>{visible(edit.path)}</code> {remark(edit)}
          </p>
          <ErrorBoundary FallbackComponent={Failure}>
            <Suspense fallback={<Loading />}>
              <EditPatch edit={edit} />
            </Suspense>
          </ErrorBoundary>
        </div>
      ))}
      {rest.input !== undefined && <Code text={JSON.stringify(rest.input, null, 2)} language="json" literal />}
      {rest.content && <Code text={rest.content} literal />}
      {(edits.length > 0 || call.diffs || cut) && (
        <details>
          <summary>The whole request</summary>
          <Value label="Request" value={call} literal />
        </details>
      )}
    </>
  );
}
