import type { Bar, Phase } from "../api/types";

export type Kind = Phase["kind"];

export const kindNames: Record<Kind, string> = {
  working: "Working",
  person: "Waiting for a person",
  slot: "Waiting for a slot",
  signal: "Waiting for a signal",
  usage_limit: "Waiting for a usage limit",
  host: "Waiting for a host",
  child: "Waiting for a child run",
  paused: "Paused or over budget",
  sleep: "Sleeping",
  back_off: "Waiting to retry",
  stopped: "Stopped",
  unknown: "Not recorded",
};

export const isKind = (name: string): name is Kind => Object.hasOwn(kindNames, name);

/** The time that a bar spent in one kind of phase, or in all. */
export const lengthOf = (bar: Bar, kind?: Kind) =>
  bar.phases.reduce((ms, phase) => ms + (!kind || phase.kind === kind ? phase.duration_ms : 0), 0);

/** A bar's time by kind, the longest first. */
export function totals(bar: Bar) {
  const all = new Map<Kind, number>();
  for (const { kind, duration_ms } of bar.phases) all.set(kind, (all.get(kind) ?? 0) + duration_ms);
  return [...all].sort(([, a], [, b]) => b - a);
}

/** Bars as they nest, or else those that have any of a measure, the largest first. */
export function arrange(bars: Bar[], order: string) {
  const measure = isKind(order)
    ? (bar: Bar) => lengthOf(bar, order)
    : order === "longest"
      ? (bar: Bar) => lengthOf(bar)
      : order === "cost"
        ? (bar: Bar) => bar.cost_usd ?? 0
        : undefined;
  if (!measure) return bars;
  return bars
    .map((bar) => ({ bar, size: measure(bar) }))
    .filter(({ size }) => size > 0)
    .sort((a, b) => b.size - a.size)
    .map(({ bar }) => bar);
}

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];
const steps = [
  ...[10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * second),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
];

/** At most so many round times for an axis of some length. None is so near its end that a label would not fit. */
export function ticks(length: number, most: number) {
  const step = steps.find((ms) => ms * most >= length) ?? Math.ceil(length / most / day) * day;
  return Array.from({ length: most }, (_, i) => i * step).filter((at) => at <= length * (1 - 0.6 / most));
}
