// This file and the libraries that it needs are loaded when the first patch is shown.
import { memo, useMemo, type ReactNode } from "react";
import { Diff, type TokenNode } from "react-diff-view";
import { LongList } from "../kit/LongList";
import { pieces, type Piece } from "./pieces";
import { hidden, spell, visible } from "../kit/visible";

const lineHeight = 20;

function drawToken(token: TokenNode, key: number): ReactNode {
  const text = String(token.value ?? "");
  if (token.type === "note") {
    return (
      <span key={key} className="diff-note">
        {text}
      </span>
    );
  }
  if (token.type === "text") {
    return text.split(hidden).map((part, i) =>
      i % 2 === 0 ? (
        part
      ) : (
        <span key={i} className={part === "\r" ? "muted" : "diff-note"}>
          {spell(part)}
        </span>
      ),
    );
  }
  const syntax = (token.properties as { className?: string[] } | undefined)?.className ?? [];
  return (
    <span key={key} className={token.type === "edit" ? "diff-edit" : syntax.map((name) => `token-${name}`).join(" ")}>
      {token.children?.map(drawToken)}
    </span>
  );
}

const renderToken = (token: TokenNode, _: unknown, key: number) => drawToken(token, key);

const Lines = memo(function Lines({ piece, split }: { piece: Piece; split: boolean }) {
  return (
    <>
      {piece.heading && <p className="clip diff-heading">{visible(piece.heading)}</p>}
      <Diff
        diffType="modify"
        viewType={split ? "split" : "unified"}
        hunks={[piece.hunk]}
        tokens={piece.tokens()}
        renderToken={renderToken}
        optimizeSelection
      />
    </>
  );
});

export default function Patch({ path, patch, split }: { path: string; patch: string; split: boolean }) {
  const all = useMemo(() => pieces(path, patch, split), [path, patch, split]);
  if (all.length === 0) return null;
  return (
    <LongList
      key={String(split)}
      label="Diff"
      items={all}
      rowHeight={({ heading, hunk }) => lineHeight * (hunk.changes.length + (heading ? 1.4 : 0))}
      overscan={1}
    >
      {(piece) => <Lines piece={piece} split={split} />}
    </LongList>
  );
}
