import { useQuery } from "@tanstack/react-query";
import { Coins } from "lucide-react";
import { get, search } from "../api/client";
import type { Costs } from "../api/types";
import { ChartView } from "../kit/ChartView";
import { Filter } from "../kit/controls";
import { useNow, useSelection } from "../kit/environment";
import { count, dollars, plural } from "../kit/format";
import { Page } from "../kit/Page";
import { Empty, Loaded, Notice } from "../kit/states";
import { addDays, chartOf, mondayOf, totalsOf } from "./chart";
import { costOf, DearestRuns, Totals } from "./tables";

const timezone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
const ticks = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** How many days or weeks can be shown, the one under way included. The first is the default. */
const lengths = { day: ["30", "7", "90"], week: ["13", "4", "52"] } as const;

/** No event announces a change to costs, so they are polled while they are shown. */
const useCosts = (query: Record<string, string>) =>
  useQuery({
    queryKey: ["costs", query],
    queryFn: () => get<Costs>(`/costs${search({ ...query, timezone })}`),
    refetchInterval: 30_000,
    staleTime: 0,
  });

function useToday() {
  const now = useNow();
  return new Date(now - new Date(now).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

export function CostsPage() {
  const selection = useSelection();
  const period = selection.get("per") === "week" ? "week" : "day";
  const split = selection.get("by") === "agent" ? "agent" : "workflow";
  const length = lengths[period].find((n) => n === selection.get("last")) ?? lengths[period][0];
  const today = useToday();
  const since =
    period === "day" ? addDays(today, 1 - Number(length)) : addDays(mondayOf(today), 7 * (1 - Number(length)));
  const costs = useCosts({ by: `${period},${split}`, since });
  const runs = useCosts({ by: "run,workflow,person", since, limit: "10" });

  return (
    <Page title="Costs">
      <div className="filters">
        <Filter
          label="Period"
          value={period}
          options={[
            ["day", "By day"],
            ["week", "By week"],
          ]}
          onChoose={(per) => selection.set({ per, last: "" })}
        />
        <Filter
          label="Split"
          value={split}
          options={[
            ["workflow", "By workflow"],
            ["agent", "By agent"],
          ]}
          onChoose={(by) => selection.set({ by })}
        />
        <Filter
          label="Range"
          value={length}
          options={[...lengths[period]].sort((a, b) => Number(a) - Number(b)).map((n) => [n, `Last ${n} ${period}s`])}
          onChoose={(last) => selection.set({ last })}
        />
      </div>
      <Loaded query={costs}>
        {({ rows, total, warning }) => (
          <>
            {warning && <Notice tone="waiting">Warning: {warning}</Notice>}
            {rows.length === 0 ? (
              <div className="card">
                <Empty icon={Coins} title={`No agent session in the last ${length} ${period}s`} />
              </div>
            ) : (
              <>
                <section className="card costs-chart" aria-label={`Cost by ${period}`}>
                  <p>
                    <strong>{costOf(total)}</strong> for {plural(total.sessions, "session")}
                    {total.unreported > 0 && (
                      <span className="muted">, of which {count(total.unreported)} reported no cost</span>
                    )}
                  </p>
                  <ChartView
                    chart={chartOf(rows, period, split, since, today)}
                    stacked
                    format={dollars}
                    formatTick={(usd) => ticks.format(usd)}
                  />
                </section>
                <div className="costs-tables">
                  <div className="card">
                    <Totals totals={totalsOf(rows, split)} split={split} />
                  </div>
                  <div className="card">
                    <Loaded query={runs}>{(dearest) => <DearestRuns rows={dearest.rows} />}</Loaded>
                  </div>
                </div>
                <p className="hint">
                  A session counts on the day that it began, in the time zone {timezone}, and under the run that made
                  it, not that run’s parent. Weeks begin on Monday.
                </p>
              </>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
