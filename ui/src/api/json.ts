// JSON that keeps numbers exact, as payloads do.

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
    isRawJSON(value: unknown): boolean;
  }
}

/** Parses JSON. A number that a double would change becomes a value that JSON.stringify prints as it was. */
export function parseExact(text: string): unknown {
  if (!/[\d.]{16}|(^|[\s:,[-])[\d.]+e[+-]?\d{3}/i.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) => {
    const source = context?.source ?? "";
    const changed =
      typeof value === "number" && (source.length > 15 || /e.?\d{3}/i.test(source)) && String(value) !== source;
    return changed ? JSON.rawJSON(source) : value;
  });
}

/** Spells an object whose members are already JSON text. Those that are undefined are left out. */
export function objectText(members: Record<string, string | undefined>): string {
  const parts = Object.entries(members).flatMap(([key, text]) => (text ? [`${JSON.stringify(key)}:${text}`] : []));
  return `{${parts.join(",")}}`;
}

/** A string as it is, and any other value as JSON. */
export const plain = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value ?? null));
