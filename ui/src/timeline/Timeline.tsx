import { useQuery } from "@tanstack/react-query";
import { Bot, SearchX, Workflow } from "lucide-react";
import { useMemo, type CSSProperties } from "react";
import { Link } from "wouter";
import { get, path } from "../api/client";
import { hasEnded } from "../api/model";
import type * as api from "../api/types";
import { Filter } from "../kit/controls";
import { usePhone, useSelection } from "../kit/environment";
import { dollars, duration, plural, words } from "../kit/format";
import { LongList } from "../kit/LongList";
import { Empty, Loaded } from "../kit/states";
import { arrange, isKind, kindNames, lengthOf, ticks, totals, type Kind } from "./bars";

/** A timeline reads a whole tree of runs, so it follows the clock and the run's status, and not each event. */
const useTimeline = (run: api.Run) =>
  useQuery({
    queryKey: ["timeline", run.id, run.created_at, run.status, run.ended_at],
    queryFn: () => get<api.Timeline>(path`/runs/${run.id}/timeline`),
    placeholderData: (previous) => previous,
    staleTime: 0,
    gcTime: 0,
    refetchInterval: ({ state }) => !hasEnded(run) && Math.max(3000, state.data?.bars.length ?? 0),
  });

/** Where the time of a run and its descendants went. */
export function Timeline({ run }: { run: api.Run }) {
  return <Loaded query={useTimeline(run)}>{(timeline) => <Chart timeline={timeline} />}</Loaded>;
}

function Chart({ timeline }: { timeline: api.Timeline }) {
  const { get, set } = useSelection();
  const phone = usePhone();
  const order = get("order");
  const { bars, duration_ms: length, omitted_runs: omitted } = timeline;
  const parts = useMemo(() => arrange(bars.slice(1), order), [bars, order]);
  const kinds = useMemo(() => new Set(bars.flatMap((bar) => bar.phases.map(({ kind }) => kind))), [bars]);
  const whole = bars[0];
  if (!whole) return null;
  const shares = totals(whole);
  const hidden = [...kinds].filter((kind) => !shares.some(([shown]) => shown === kind));
  const only = isKind(order) ? order : undefined;
  const orders = [
    ["", "In order of start"],
    ["longest", "Longest first"],
    ["cost", "Dearest first"],
    ...(only ? [[only, `${kindNames[only]}, longest first`]] : []),
  ];
  const key = (kind: Kind, ms?: number) => (
    <li key={kind}>
      <button aria-pressed={kind === only} onClick={() => set({ order: kind === only ? "" : kind }, true)}>
        <span className="phase swatch" data-phase={kind} />
        {kindNames[kind]}
        {ms !== undefined && (
          <>
            <strong>{duration(ms)}</strong>
            <span className="muted">{percent(ms / lengthOf(whole))}</span>
          </>
        )}
      </button>
    </li>
  );

  return (
    <div className="card">
      <div className="timeline-head">
        <ul className="phases" aria-label="Where the time went">
          {shares.map(([kind, ms]) => key(kind, ms))}
          {hidden.map((kind) => key(kind))}
        </ul>
        <Filter label="Order" value={order} options={orders} onChoose={(order) => set({ order }, true)} />
      </div>
      {!!omitted && (
        <p className="muted timeline-note">
          Too large to show whole: {plural(omitted, "child run")} left out. Each has a timeline of its own.
        </p>
      )}
      <div className="timeline-top">
        <div className="bar axis" aria-hidden>
          <span className="bar-track">
            {ticks(length, phone ? 4 : 6).map((at) => (
              <span key={at} style={{ left: share(at, length) }}>
                {at ? duration(at) : "0"}
              </span>
            ))}
          </span>
        </div>
        <div className="bar whole">
          <span className="bar-name">The whole run</span>
          <Measures bar={whole} length={length} only={only} />
        </div>
      </div>
      {parts.length === 0 ? (
        <Empty icon={SearchX} title="No task has any" />
      ) : (
        <LongList key={order} label="Timeline" items={parts} rowHeight={phone ? 48 : 30}>
          {(bar) => <Row bar={bar} root={whole.run_id} nested={!order} length={length} only={only} />}
        </LongList>
      )}
    </div>
  );
}

const percent = (share: number) => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const share = (ms: number, length: number) => `${(100 * ms) / Math.max(1, length)}%`;

interface Drawn {
  bar: api.Bar;
  /** The length of the axis. */
  length: number;
  /** The kind of phase that the figures are about. */
  only: Kind | undefined;
}

const troubles = ["failed", "dead_letter", "cancelled"];

function Row({ root, nested, ...drawn }: Drawn & { root: string; nested: boolean }) {
  const { bar } = drawn;
  const href = bar.task_id ? path`/runs/${bar.run_id}?task=${bar.task_id}` : path`/runs/${bar.run_id}?tab=timeline`;
  const depth = { "--depth": nested ? Math.min(bar.depth - 1, 6) : 0 } as CSSProperties;
  return (
    <Link className="bar" href={href} data-row>
      <span className="row bar-name" style={depth}>
        {bar.session && <Bot className="muted" role="img" aria-label="session of" />}
        {!bar.task_id && <Workflow className="muted" role="img" aria-label="child run" />}
        <span className="clip">{bar.label ? `${bar.name}: ${bar.label}` : bar.name}</span>
        {bar.branch && <span className="muted">#{bar.branch.join(".")}</span>}
        {(!bar.session || !nested) && <span className="muted">{bar.task_id}</span>}
        {!nested && bar.task_id && bar.run_id !== root && <span className="badge">in a child</span>}
        {troubles.includes(bar.status) && (
          <span className="badge" data-status={bar.status}>
            {words(bar.status)}
          </span>
        )}
      </span>
      <Measures {...drawn} />
    </Link>
  );
}

function Measures({ bar, length, only }: Drawn) {
  const told = totals(bar).map(([kind, ms]) => `${kindNames[kind]}: ${duration(ms)}`);
  return (
    <>
      <span className="bar-track" role="img" aria-label={told.join(", ") || "No time"} title={told.join("\n")}>
        <span className="bar-span" style={{ left: share(bar.start_ms, length), width: share(lengthOf(bar), length) }}>
          {bar.phases.map(({ kind, duration_ms }, i) => (
            <span
              key={i}
              className="phase"
              data-phase={kind}
              data-faded={!!only && kind !== only}
              style={{ flexGrow: duration_ms }}
            />
          ))}
        </span>
      </span>
      <span className="bar-figure">{duration(lengthOf(bar, only))}</span>
      <span className="bar-figure">{dollars(bar.cost_usd)}</span>
    </>
  );
}
