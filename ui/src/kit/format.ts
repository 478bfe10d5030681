const integers = new Intl.NumberFormat("en");

export const count = (n: number) => integers.format(n);

export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** A cost that nobody reported is a dash, never zero. It rounds as the command line does. */
export function dollars(usd: number | undefined) {
  if (usd === undefined) return "–";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const [digits, scale] = usd > 0 && usd < 0.01 ? [4, 10_000] : [2, 100];
  return `$${(Math.round(usd * scale) / scale).toFixed(digits)}`;
}

const units = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** A length of time in its largest units, such as "3m 20s". */
export function duration(ms: number, parts = 2) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  let rest = Math.floor(ms / 1000);
  const first = units.findIndex(([, seconds]) => rest >= seconds);
  return units
    .slice(first, first + parts)
    .flatMap(([unit, seconds]) => {
      const n = Math.floor(rest / seconds);
      rest %= seconds;
      return n > 0 ? [`${n}${unit}`] : [];
    })
    .join(" ");
}

/** "dead_letter" reads "Dead letter". */
export const words = (name: string) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
