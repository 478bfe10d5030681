import { useEffect, useState, type ReactNode } from "react";
import { byAge } from "../api/queries";
import type { Question } from "../api/model";
import { review } from "../changes/review";
import { hasContent } from "../forms/SchemaForm";
import { count } from "../kit/format";
import { Notice } from "../kit/states";
import { useStore } from "../kit/store";
import { drafts } from "./drafts";
import { Place } from "./Place";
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

const byTask = (a: Question, b: Question) =>
  `${a.run_id} ${a.task_id} ${a.id}`.localeCompare(`${b.run_id} ${b.task_id} ${b.id}`, "en", { numeric: true });

/** How long a closed question keeps its place once the pointer is off the list, in milliseconds. */
const lingering = 3000;

/** The questions that were shown and are no longer listed. They are forgotten only while the pointer is elsewhere. */
function useGone(shown: Question[], listed: Question[], pointedAt: boolean) {
  const [seen, setSeen] = useState<Question[]>([]);
  const added = shown.filter((q) => !seen.some(({ id }) => id === q.id));
  if (added.length > 0) setSeen([...seen, ...added]);
  const ids = new Set(listed.map(({ id }) => id));
  const gone = seen.filter(({ id }) => !ids.has(id));
  const goneIds = gone.map(({ id }) => id).join(" ");
  useEffect(() => {
    if (pointedAt || !goneIds) return;
    const forget = () => setSeen((all) => all.filter(({ id }) => !goneIds.split(" ").includes(id)));
    const timer = setTimeout(forget, lingering);
    return () => clearTimeout(timer);
  }, [pointedAt, goneIds]);
  return gone;
}

/** The open questions, and those that closed while their answer was being typed. */
export function Questions({ questions, run, step, empty, linked = "" }: Props) {
  const [wasClosed] = useState(linked !== "" && !questions.some((q) => q.id === linked));
  const [limit, setLimit] = useState(step);
  const typed = useStore(drafts);
  const reviewed = useStore(review)?.question;
  const open = new Set(questions.map((q) => q.id));
  const closed = [...typed.values()]
    .filter(({ question: q, draft }) => !open.has(q.id) && hasContent(draft))
    .filter(({ question: q, page }) => !run || run === q.run_id || run === page)
    .map(({ question }) => question);
  const inOrder = (list: Question[]) =>
    list.sort((a, b) => Number(b.id === linked) - Number(a.id === linked) || byAge(a, b) || byTask(a, b));
  const all = inOrder([...questions, ...closed]);
  const shown = all.filter((q, i) => i < limit || typed.has(q.id) || q.id === reviewed);
  const [pointedAt, setPointedAt] = useState(false);
  const gone = useGone(shown, all, pointedAt);
  const late = wasClosed && !open.has(linked);
  return (
    <>
      {late && <Notice tone="neutral">The question that this link is for has been answered, or has closed.</Notice>}
      {shown.length + gone.length > 0 && (
        <div className="stack" onPointerMove={() => setPointedAt(true)} onPointerLeave={() => setPointedAt(false)}>
          {inOrder([...shown, ...gone]).map((q) => (
            <Place
              key={q.id}
              question={q}
              card={
                !gone.includes(q) && (
                  <QuestionCard question={q} draft={typed.get(q.id)?.draft} closed={!open.has(q.id)} page={run} />
                )
              }
            />
          ))}
        </div>
      )}
      {all.length === 0 && !late && empty}
      {all.length > shown.length && (
        <button className="button" onClick={() => setLimit(limit + step)}>
          Show more ({count(all.length - shown.length)} left)
        </button>
      )}
    </>
  );
}
