import { useState, type ReactNode } from "react";
import { byAge } from "../api/queries";
import type { Question } from "../api/model";
import { review } from "../changes/review";
import { encode } from "../forms/schema";
import { count } from "../kit/format";
import { Notice } from "../kit/states";
import { useStore } from "../kit/store";
import { drafts } from "./drafts";
import { QuestionCard } from "./QuestionCard";

interface Props {
  questions: Question[];
  /** The run whose page this is. The questions are then its own and its descendants'. */
  run?: string;
  /** How many are shown at first, and added at a time. */
  step: number;
  empty?: ReactNode;
  /** The question that a notification has linked to. It comes first. */
  linked?: string;
}

/** The open questions, and those that closed while their answer was being typed. */
export function Questions({ questions, run, step, empty, linked = "" }: Props) {
  const [wasClosed] = useState(linked !== "" && !questions.some((q) => q.id === linked));
  const [limit, setLimit] = useState(step);
  const typed = useStore(drafts);
  const reviewed = useStore(review)?.question;
  const open = new Set(questions.map((q) => q.id));
  const closed = [...typed.values()]
    .filter(({ question: q, draft }) => !open.has(q.id) && (draft.json ?? encode(q.schema, draft.fields, false)))
    .filter(({ question: q, page }) => !run || run === q.run_id || run === page)
    .map(({ question }) => question);
  const all = [...questions, ...closed].sort(
    (a, b) => Number(b.id === linked) - Number(a.id === linked) || byAge(a, b),
  );
  const shown = all.filter((q, i) => i < limit || typed.has(q.id) || q.id === reviewed);
  const late = wasClosed && !open.has(linked);
  if (all.length === 0 && !late) return empty;
  return (
    <>
      {late && <Notice tone="neutral">The question that this link is for has been answered, or has closed.</Notice>}
      {shown.map((q) => (
        <QuestionCard key={q.id} question={q} draft={typed.get(q.id)?.draft} closed={!open.has(q.id)} page={run} />
      ))}
      {all.length > shown.length && (
        <button className="button" onClick={() => setLimit(limit + step)}>
          Show more ({count(all.length - shown.length)} left)
        </button>
      )}
    </>
  );
}
