import type { Chart, CostRow } from "../api/types";

export type Period = "day" | "week";
export type Split = "workflow" | "agent";

/** More would be hard to tell apart in one bar. */
const maxSeries = 5;

/** Dates are as in 2026-03-01, and are counted in UTC, which has no short days. */
export const addDays = (date: string, days: number) =>
  new Date(Date.parse(date) + days * 86_400_000).toISOString().slice(0, 10);

export const mondayOf = (date: string) => addDays(date, -((new Date(date).getUTCDay() + 6) % 7));

const dayAndMonth = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export interface Total {
  name: string;
  cost_usd: number;
  sessions: number;
  unreported: number;
}

/** Each workflow's or agent's sum, dearest first. */
export function totalsOf(rows: CostRow[], split: Split) {
  const totals = new Map<string, Total>();
  for (const row of rows) {
    const name = row[split] ?? "";
    const { cost_usd = 0, sessions = 0, unreported = 0 } = totals.get(name) ?? {};
    totals.set(name, {
      name,
      cost_usd: cost_usd + row.cost_usd,
      sessions: sessions + row.sessions,
      unreported: unreported + row.unreported,
    });
  }
  return [...totals.values()].sort((a, b) => b.cost_usd - a.cost_usd);
}

/** A bar for every day or week from `first` to `last`, empty ones too. The cheapest names share a series. */
export function chartOf(rows: CostRow[], period: Period, split: Split, first: string, last: string): Chart {
  const dates: string[] = [];
  for (let date = first; date <= last; date = addDays(date, period === "day" ? 1 : 7)) dates.push(date);
  const names = totalsOf(rows, split).flatMap((total) => (total.cost_usd > 0 ? [total.name] : []));
  const own = names.length > maxSeries ? names.slice(0, maxSeries - 1) : names;
  const series = [...own, ...(own === names ? [] : [`${names.length - own.length} others`])].map((name) => ({
    name,
    values: dates.map(() => 0),
  }));
  for (const row of rows) {
    const values = series.at(own.indexOf(row[split] ?? ""))?.values;
    const i = dates.indexOf(row[period] ?? "");
    if (values && i >= 0) values[i] = (values[i] ?? 0) + row.cost_usd;
  }
  return { style: "bar", labels: dates.map((date) => dayAndMonth.format(Date.parse(date))), series };
}
