import { useState } from "react";
import { taskCounts, type GraphNode } from "../api/model";
import type { Run } from "../api/types";
import { Select } from "../kit/controls";
import { Confirm } from "../kit/Dialog";
import { plural } from "../kit/format";
import { post, postOnce } from "./act";

/**
 * Runs a node again. The host's rerun repeats the node's newest task, which in a fan-out may be a healthy one,
 * so the dead tasks are offered first.
 */
export function Rerun({ run, node, joins }: { run: Run; node: GraphNode; joins: boolean }) {
  const { dead_letter: dead = 0, tolerated = 0, done = 0, cancelled = 0, replaced = 0 } = taskCounts(node);
  const choice = !node.finally && dead + tolerated > 0 && dead + tolerated + done + cancelled + replaced > 1;
  const [which, setWhich] = useState(!choice ? "newest" : dead > 0 ? "dead" : "tolerated");
  const [rerun] = useState(() => postOnce(run, "/rerun"));
  // One command for all: between several, the run could end or a join could start, and refuse the rest.
  const act = () =>
    which === "newest" ? rerun({ node: node.name }) : post(run, "/retry", { tolerated: which === "tolerated" });
  return (
    <Confirm title={`Rerun ${node.name}?`} verb="Rerun" act={act}>
      {choice && (
        <Select label="Tasks to run again" value={which} onChange={({ target }) => setWhich(target.value)}>
          {dead > 0 && <option value="dead">{plural(dead, "failed task")}</option>}
          {tolerated > 0 && <option value="tolerated">{plural(tolerated, "tolerated task")}</option>}
          <option value="newest">Only the newest, even if it went well</option>
        </Select>
      )}
      <p>
        {node.finally
          ? "The Finally node runs again, which changes no outcome."
          : which === "dead"
            ? "Each is retried with its own payload, and so is any other task that keeps the run from completing."
            : which === "tolerated"
              ? "Each is retried with its own payload, and so is any other task of the run that is tolerated or keeps it from completing. Their joins run again, and so does all that follows."
              : `The node runs again with its last payload, and so does all that follows it${joins ? ", even a join that has already run" : ""}.`}{" "}
        Agent sessions cost money again.
      </p>
      <p>
        The files stay as they are now. To start from the files as they were, open a task and choose{" "}
        <strong>Fork from here</strong>.
      </p>
    </Confirm>
  );
}
