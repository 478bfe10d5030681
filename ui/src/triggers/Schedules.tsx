import { CalendarClock, Pause, Play, Zap } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { path } from "../api/client";
import type { Schedule, Tick } from "../api/types";
import { Facts } from "../kit/controls";
import { plural, words } from "../kit/format";
import { Empty, Loaded, Notice } from "../kit/states";
import { Status } from "../kit/Status";
import { Time } from "../kit/Time";
import { useAction } from "./Action";
import { useSchedules } from "./queries";

/** The ticks that a card shows at first. */
const few = 5;

/** The server gives a schedule's times with the offset of its zone, so this is what the clocks read there. */
const reading = (at: string) => at.slice(0, 19).replace("T", " ").replace(/:00$/, "");

const runLink = (id: string) => <Link href={path`/runs/${id}`}>{id}</Link>;

function Outcome({ tick }: { tick: Tick }) {
  if (tick.run_id) return tick.status ? runLink(tick.run_id) : `${tick.run_id} (deleted)`;
  const earlier = tick.earlier ? ` The same goes for ${plural(tick.earlier, "earlier tick")}.` : "";
  if (!tick.overlaps) return `${tick.reason ?? ""}.${earlier}`;
  return (
    <>
      run {runLink(tick.overlaps)} {tick.outcome === "queued" ? "has to end first." : "had not ended."}
      {earlier}
    </>
  );
}

const tones = { started: undefined, queued: "queued", skipped: undefined, missed: "waiting", failed: "failed" };

function TickRow({ tick }: { tick: Tick }) {
  return (
    <li className="row wrap trigger-row">
      <time className="muted" dateTime={tick.at}>
        {reading(tick.at)}
      </time>
      {tick.status ? (
        <Status status={tick.status} />
      ) : (
        <span className="badge" data-status={tones[tick.outcome]}>
          {words(tick.outcome)}
        </span>
      )}
      {tick.manual && <span className="badge">by hand</span>}
      <span className="trigger-text">
        <Outcome tick={tick} />
      </span>
    </li>
  );
}

function ScheduleCard({ schedule: s }: { schedule: Schedule }) {
  const [all, setAll] = useState(false);
  const route = path`/schedules/${s.name}`;
  const run = useAction<Tick>(`${route}/run`, "schedules");
  const pause = useAction(`${route}/pause`, "schedules");
  const resume = useAction(`${route}/resume`, "schedules");
  const [next] = s.next;
  return (
    <section className="card" aria-label={`Schedule ${s.name}`}>
      <div className="padded stack">
        <div className="row wrap">
          <h2 className="clip">{s.name}</h2>
          {s.paused && <Status status="paused" />}
          <span className="grow" />
          {s.paused ? resume.button("Resume", Play) : pause.button("Pause", Pause)}
          {run.button("Run now", Zap)}
        </div>
        <Facts
          facts={[
            ["Workflow", <Link href={path`/library/${s.workflow}`}>{s.workflow}</Link>],
            ["When", s.cron ? <code>{s.cron}</code> : `every ${s.every ?? ""}`],
            ["Time zone", s.timezone],
            [
              "Next start",
              next && (
                <>
                  {reading(next)}, <Time at={next} future />
                </>
              ),
            ],
            ["Overlap", s.overlap],
          ]}
        />
        {(s.paused ? resume : pause).outcome()}
        {run.outcome((tick) => (
          <Notice tone={tick.outcome === "failed" ? "failed" : tick.outcome === "started" ? "neutral" : "waiting"}>
            {words(tick.outcome)}: <Outcome tick={tick} />
          </Notice>
        ))}
      </div>
      {s.runs.length > 0 && (
        <ul className="trigger-rows" aria-label="Last ticks">
          {s.runs.slice(0, all ? undefined : few).map((tick, i) => (
            <TickRow key={i} tick={tick} />
          ))}
          {!all && s.runs.length > few && (
            <li className="trigger-row">
              <button className="button" onClick={() => setAll(true)}>
                Show earlier ticks
              </button>
            </li>
          )}
        </ul>
      )}
    </section>
  );
}

export function Schedules() {
  return (
    <Loaded query={useSchedules()}>
      {(schedules) =>
        schedules.length > 0 ? (
          schedules.map((schedule) => <ScheduleCard key={schedule.name} schedule={schedule} />)
        ) : (
          <div className="card">
            <Empty icon={CalendarClock} title="No schedules">
              <p>
                A <code>[schedules.NAME]</code> table in trellis.toml starts runs by the clock.
              </p>
            </Empty>
          </div>
        )
      }
    </Loaded>
  );
}
