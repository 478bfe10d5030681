import { SearchX } from "lucide-react";
import { useRef } from "react";
import { useRun, useRuns } from "../api/queries";
import type { Run, Task } from "../api/types";
import { Filter } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { dollars } from "../kit/format";
import { LongList } from "../kit/LongList";
import { Pager } from "../kit/Pager";
import { Empty, Loaded } from "../kit/states";
import { Status } from "../kit/Status";
import { RunLink } from "../runs/RunLink";
import { RunTable, statusOptions } from "../runs/RunTable";

/** The runs that a run has called, a page at a time. */
export function Children({ run }: { run: Run }) {
  const { get, set } = useSelection();
  const status = get("child_status");
  const query = useRuns({ parent: run.id, status, page_token: get("page") });
  const top = useRef<HTMLDivElement>(null);
  return (
    <>
      <div className="filters" ref={top}>
        <Filter
          label="Child status"
          value={status}
          options={statusOptions}
          onChoose={(child_status) => set({ child_status, page: "" }, true)}
        />
      </div>
      <Loaded query={query}>
        {({ runs, next }) => (
          <>
            <div className="card" aria-busy={query.isPlaceholderData}>
              {runs.length > 0 ? (
                <RunTable runs={runs} parent={run.id} />
              ) : (
                <Empty icon={SearchX} title="No child runs match" />
              )}
            </div>
            <Pager next={next} onNext={() => top.current?.scrollIntoView({ block: "center" })} />
          </>
        )}
      </Loaded>
    </>
  );
}

/** The runs that a task has called, in order. Only those in view are read. */
export function TaskChildren({ task }: { task: Task }) {
  if (!task.children?.length) return null;
  return (
    <div className="task-children">
      <h3>Child runs</h3>
      <LongList label="Child runs" items={task.children} rowHeight={34}>
        {(id) => <Child id={id} awaited={id === task.calls} />}
      </LongList>
    </div>
  );
}

function Child({ id, awaited }: { id: string; awaited: boolean }) {
  const run = useRun(id).data;
  return (
    <div className="row task-child">
      {run && <Status status={run.status} />}
      <RunLink id={id} className="clip" />
      {awaited && <span className="badge">awaited</span>}
      <span className="muted task-child-cost">{dollars(run?.cost_usd)}</span>
    </div>
  );
}
