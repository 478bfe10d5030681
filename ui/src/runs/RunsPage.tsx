import { Search, SearchX, Workflow } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { Link } from "wouter";
import { usePools, useRuns, useWorkflows } from "../api/queries";
import { Filter, VerbButton } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { plural } from "../kit/format";
import { Page } from "../kit/Page";
import { Pager } from "../kit/Pager";
import { Empty, Loaded } from "../kit/states";
import { Queue } from "../library/Queue";
import { useMay } from "../shell/caller";
import { newRun } from "./NewRun";
import { RunTable, statusOptions } from "./RunTable";

function SearchBox({ value, onSearch }: { value: string; onSearch: (text: string) => void }) {
  const [typed, setTyped] = useState<string>();
  const search = useEffectEvent((text: string) => {
    onSearch(text);
    setTyped(undefined);
  });
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => search(typed), 250);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <label className="search">
      <Search />
      <input
        type="search"
        aria-label="Search runs"
        placeholder="Search by title, id or workflow"
        value={typed ?? value}
        onChange={(event) => setTyped(event.target.value)}
      />
    </label>
  );
}

export function RunsPage() {
  const { get, set } = useSelection();
  const filter = { status: get("status"), workflow: get("workflow"), q: get("q") };
  const page = get("page");
  const runs = useRuns({ ...filter, page_token: page });
  const workflows = useWorkflows().data?.map((w) => w.name) ?? [];
  const queuedPools = usePools().data?.filter((pool) => pool.queue.length > 1) ?? [];
  const filtered = Object.values(filter).some(Boolean) || !!page;
  const names = new Set([...workflows, ...(runs.data?.runs.map((r) => r.workflow) ?? []), filter.workflow]);
  const sorted = [...names].filter(Boolean).sort();
  const workflowOptions = [["", "Any workflow"], ...sorted.map((name) => [name])];
  const choose = (param: string) => (value: string) => set({ [param]: value, page: "" });

  const operator = useMay("operator");
  const nothing = filtered ? (
    <Empty icon={SearchX} title={runs.data?.next ? "No match among the runs searched so far" : "No runs match"}>
      <Link href="/">Clear the filters</Link>
    </Empty>
  ) : (
    <Empty icon={Workflow} title="No runs yet">
      {operator && (
        <p>
          Start one with New run, or from a terminal with <code>trellis run</code>.
        </p>
      )}
    </Empty>
  );

  return (
    <Page title="Runs" actions={<VerbButton verb={newRun(filter.workflow)} primary />}>
      <div className="filters">
        <SearchBox value={filter.q} onSearch={(q) => set({ q, page: "" }, true)} />
        <Filter label="Status" value={filter.status} options={statusOptions} onChoose={choose("status")} />
        <Filter label="Workflow" value={filter.workflow} options={workflowOptions} onChoose={choose("workflow")} />
      </div>
      {queuedPools.map((pool) => (
        <details key={pool.name} className="card fold">
          <summary>
            Queue of {pool.name} <span className="muted">· {plural(pool.queue.length, "run")}</span>
          </summary>
          <Queue pool={pool} />
        </details>
      ))}
      <Loaded query={runs}>
        {({ runs: rows, next }) => (
          <>
            <div className="card" aria-busy={runs.isPlaceholderData}>
              {rows.length > 0 ? <RunTable runs={rows} /> : nothing}
            </div>
            <Pager next={next} onNext={() => scrollTo(0, 0)} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
