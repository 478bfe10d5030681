import type { CSSProperties } from "react";
import type { Chart } from "../api/types";
import { useWidth } from "./width";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Round values, a few steps apart, that span zero and all of the data. */
function ticksFor(values: number[]) {
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0) || Number(low === 0);
  const magnitude = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = magnitude * ([1, 2, 5].find((m) => (high - low) / (m * magnitude) <= 5) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

const tones = ["--trellis-accent", "--blue", "--amber", "--violet", "--red"];

/** The theme's colours, and after them hues that are a golden angle apart, so that none comes twice. */
function toneOf(series: number) {
  const tone = tones[series];
  const hue = (series * 137.508) % 360;
  return {
    "--tone": tone ? `var(${tone})` : `light-dark(oklch(0.68 0.15 ${hue}), oklch(0.6 0.15 ${hue}))`,
  } as CSSProperties;
}

/** In pixels: about the width of a label's character, and the height of its line. */
const [characterWidth, lineHeight] = [7, 14];

/** Each bar has its label, turned upright if need be, until even those would overlap. A line's points may share one. */
function Labels({ chart: { style, labels } }: { chart: Chart }) {
  const [ref, width = 800] = useWidth();
  const slot = Math.max(width, 1) / labels.length;
  const wanted = characterWidth * (1 + labels.reduce((n, label) => Math.max(n, label.length), 0));
  const upright = style !== "line" && slot < Math.min(wanted, 120);
  const every = Math.ceil((upright ? lineHeight : Math.min(wanted, 120)) / slot);
  const share = (slots: number) => `${(100 * slots) / labels.length}%`;
  return (
    <div ref={ref} className="chart-labels" data-upright={upright} aria-hidden>
      {labels.map(
        (label, i) =>
          i % every === 0 && (
            <span
              key={i}
              className="clip"
              title={label}
              style={{ left: share(i + 0.5), width: upright ? undefined : share(every) }}
            >
              {label}
            </span>
          ),
      )}
    </div>
  );
}

interface Props {
  chart: Chart;
  /** Puts each series' bars on top of those before it. No value may be negative. */
  stacked?: boolean;
  /** Spells a value, and a tick of the axis. */
  format?: (value: number) => string;
  formatTick?: (value: number) => string;
}

/** Bars or lines. Lengths are percentages, so the chart fills any width and its text keeps its size. */
export function ChartView({
  chart,
  stacked = false,
  format = String,
  formatTick = (value) => compact.format(value),
}: Props) {
  const { style, labels, series } = chart;
  const base = (n: number, i: number) =>
    stacked ? series.slice(0, n).reduce((sum, s) => sum + (s.values[i] ?? 0), 0) : 0;
  const ticks = ticksFor(series.flatMap((s, n) => s.values.map((value, i) => base(n, i) + value)));
  const [low = 0, high = 1] = [ticks[0], ticks.at(-1)];
  const y = (value: number) => (100 * (high - value)) / (high - low);
  const slot = 100 / labels.length;
  const x = (i: number) => slot * (i + 0.5);
  const abreast = stacked ? 1 : series.length;
  const bar = Math.min(slot * 0.7, 14) / abreast;
  const reading = (name: string, i: number, value: number) =>
    `${name && `${name}, `}${labels[i] ?? ""}: ${format(value)}`;

  return (
    <figure className="chart">
      <svg
        role="img"
        aria-label={series.flatMap((s) => s.values.slice(0, 50).map((v, i) => reading(s.name, i, v))).join("; ")}
      >
        {ticks.map((tick) => (
          <g key={tick} className="tick">
            <line x2="100%" y1={`${y(tick)}%`} y2={`${y(tick)}%`} />
            <text x={-8} y={`${y(tick)}%`}>
              {formatTick(tick)}
            </text>
          </g>
        ))}
        {series.map(({ name, values }, n) => (
          <g key={n} style={toneOf(n)}>
            {style === "line" && (
              <svg viewBox="0 0 100 100" preserveAspectRatio="none">
                <polyline points={values.map((value, i) => `${x(i)},${y(value)}`).join(" ")} />
              </svg>
            )}
            {values.map((value, i) => (
              <g key={i}>
                <title>{reading(name, i, value)}</title>
                {style === "line" ? (
                  <circle cx={`${x(i)}%`} cy={`${y(value)}%`} r={labels.length > 60 ? 1 : 3} />
                ) : (
                  <rect
                    x={`${x(i) + bar * ((n % abreast) - abreast / 2)}%`}
                    y={`${y(base(n, i) + Math.max(value, 0))}%`}
                    width={`${bar * 0.92}%`}
                    height={`${Math.abs(y(value) - y(0))}%`}
                    rx={stacked ? 0 : 2}
                  />
                )}
              </g>
            ))}
          </g>
        ))}
      </svg>
      <Labels chart={chart} />
      <figcaption className="row wrap">
        {series.map(
          ({ name }, n) =>
            name && (
              <span key={n} style={toneOf(n)}>
                {name}
              </span>
            ),
        )}
      </figcaption>
    </figure>
  );
}
