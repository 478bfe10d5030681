import { Copy, Download } from "lucide-react";
import { Highlight } from "prism-react-renderer";
import { memo, useMemo } from "react";
import { toast } from "sonner";
import { IconButton, perform } from "./controls";
import { count } from "./format";
import { visibleLines } from "./visible";

const mostColoured = 60_000;
export const mostShown = 200_000;
const colouredByClass = { plain: {}, styles: [] };

interface CodeProps {
  text: string;
  language?: string;
  numbered?: boolean;
  /** Spells out the characters that hide or reorder text. */
  literal?: boolean;
  /** The line to bring into view. */
  mark?: number | undefined;
}

const reveal = (line: HTMLElement | null) => line?.scrollIntoView({ block: "center" });

export const Code = memo(function Code({ text: given, language, numbered = false, literal = false, mark }: CodeProps) {
  const text = literal ? visibleLines(given) : given;
  if (!language || text.length > mostColoured) {
    return (
      <pre className="code" tabIndex={0}>
        {text.slice(0, mostShown)}
        {text.length > mostShown && <em>{`\n… and ${count(text.length - mostShown)} more characters`}</em>}
      </pre>
    );
  }
  return (
    <Highlight code={text.trimEnd()} language={language} theme={colouredByClass}>
      {({ tokens }) => (
        <pre className={numbered ? "code numbered" : "code"} tabIndex={0}>
          {tokens.map((line, n) => (
            <div key={n} ref={n + 1 === mark ? reveal : undefined} className={n + 1 === mark ? "marked" : undefined}>
              {line.map((token, i) => (
                <span key={i} className={`token-${token.types.at(-1) ?? ""}`}>
                  {token.content}
                </span>
              ))}
            </div>
          ))}
        </pre>
      )}
    </Highlight>
  );
});

function download(name: string, text: string) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** A payload or a result. A string is shown as its text. */
export function Value({ label, value, literal = false }: { label: string; value: unknown; literal?: boolean }) {
  const json = useMemo(() => JSON.stringify(value ?? null, null, 2), [value]);
  const text = typeof value === "string" && value ? value : json;
  const copy = () =>
    perform({ label: "Copy", perform: () => navigator.clipboard.writeText(text).then(() => toast("Copied")) });
  return (
    <section className="value" aria-label={label}>
      <div className="row">
        <h3 className="grow">{label}</h3>
        {isSecureContext && <IconButton icon={Copy} label={`Copy ${label}`} onClick={copy} />}
        <IconButton icon={Download} label={`Download ${label}`} onClick={() => download(`${label}.json`, json)} />
      </div>
      <Code text={text} language={text === json ? "json" : undefined} literal={literal} />
    </section>
  );
}
