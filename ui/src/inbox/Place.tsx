import { useEffect, useRef, useState, type ReactNode } from "react";
import type { Question } from "../api/model";
import { Answer, Outcome, useClosed } from "./closed";

/** A question's place in a list. Without a card it says how the question has closed, and keeps its height, so that no other moves. */
export function Place({ question, card }: { question: Question; card: ReactNode }) {
  const place = useRef<HTMLDivElement>(null);
  const [height, setHeight] = useState<number>();
  const open = !!card;
  useEffect(() => {
    if (!open || !place.current) return;
    const sizes = new ResizeObserver(([size]) => setHeight(size?.contentRect.height));
    sizes.observe(place.current);
    return () => sizes.disconnect();
  }, [open]);
  return <div ref={place}>{open ? card : <Remains question={question} height={height} />}</div>;
}

function Remains({ question, height }: { question: Question; height: number | undefined }) {
  const closed = useClosed(question.id);
  return (
    <div className="card padded stack remains" role="status" style={{ height }}>
      <p className="clip muted">{question.prompt}</p>
      {closed ? <Outcome closed={closed} /> : <span>This question has closed.</span>}
      {closed && <Answer closed={closed} />}
    </div>
  );
}
