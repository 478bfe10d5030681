import { lazy, Suspense, useMemo } from "react";
import { ErrorBoundary } from "react-error-boundary";
import type { FileEdit, ToolCall } from "../api/model";
import { visible } from "../changes/visible";
import { Code, Value } from "../kit/Code";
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
  return (
    <>
      {!!rest.paths?.length && <Code text={rest.paths.join("\n")} />}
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
      {rest.input !== undefined && <Code text={JSON.stringify(rest.input, null, 2)} language="json" />}
      {rest.content && <Code text={rest.content} />}
      {(edits.length > 0 || call.diffs) && (
        <details>
          <summary>The whole request</summary>
          <Value label="Request" value={call} />
        </details>
      )}
    </>
  );
}
