// What a host with --watch could not load.
import { useLoadErrors } from "../api/queries";
import type { Workflow } from "../api/types";
import { Notice } from "../kit/states";

const Cause = ({ text }: { text: string }) => (
  <pre className="long-error" role="region" aria-label="The error" tabIndex={0}>
    {text}
  </pre>
);

export function ReloadError({ workflow: { name, version, reload_error: error } }: { workflow: Workflow }) {
  if (!error) return null;
  return (
    <Notice tone="failed">
      The last save of {name} did not load. The older version, <code>{version}</code>, still serves, and new runs use
      it.
      <Cause text={error} />
    </Notice>
  );
}

export function LoadErrors() {
  return useLoadErrors().map(({ path, error }) => (
    <Notice key={path} tone="failed">
      A workflow in <code>{path}</code> was not added.
      <Cause text={error} />
    </Notice>
  ));
}
