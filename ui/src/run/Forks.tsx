import { useRuns } from "../api/queries";
import type { Run } from "../api/types";
import type { Tab } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { count } from "../kit/format";
import { Pager } from "../kit/Pager";
import { Loaded } from "../kit/states";
import { RunTable } from "../runs/RunTable";

/** The tab that lists a run's forks, if it has any. */
export function useForksTab(run: Run): Tab[] {
  const first = useRuns({ forked_from: run.id, page_token: "" }).data;
  if (!first?.runs.length) return [];
  const label = `Forks (${count(first.runs.length)}${first.next ? "+" : ""})`;
  return [{ id: "forks", label, content: <Forks run={run} /> }];
}

function Forks({ run }: { run: Run }) {
  const query = useRuns({ forked_from: run.id, page_token: useSelection().get("page") });
  return (
    <Loaded query={query}>
      {({ runs, next }) => (
        <>
          <div className="card" aria-busy={query.isPlaceholderData}>
            <RunTable runs={runs} />
          </div>
          <Pager next={next} onNext={() => scrollTo(0, 0)} />
        </>
      )}
    </Loaded>
  );
}
