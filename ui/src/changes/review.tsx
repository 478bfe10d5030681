// The way from a question to the changes that it follows, and back.
import { ArrowLeft, FileDiff } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link } from "wouter";
import { path } from "../api/client";
import type { Question } from "../api/model";
import { useQuestions } from "../api/queries";
import { createStore, useStore } from "../kit/store";

type End = "changes" | "question";

interface Review {
  question: string;
  run: string;
  task: string;
  /** The page on which the question was. */
  from: string;
  /** The end that has yet to be brought into view. */
  heading?: End;
}

export const review = createStore<Review | undefined>(undefined);

type Subject = Partial<Pick<Review, "question" | "run" | "task">>;

const concerns = (now: Review | undefined, { question, run, task }: Subject) =>
  question ? now?.question === question : now?.run === run && now?.task === task;

/** A ref for an element that gets the focus, once it is ready, when the reader follows a link to it. */
export function useArrival<T extends HTMLElement>(end: End, subject: Subject, ready = true) {
  const element = useRef<T>(null);
  const now = useStore(review);
  const due = ready && now?.heading === end && concerns(now, subject);
  useEffect(() => {
    if (!due) return;
    // A new page scrolls to its top after its parts have appeared.
    const frame = requestAnimationFrame(() => {
      element.current?.scrollIntoView({ block: "start" });
      element.current?.focus({ preventScroll: true });
      review.set({ ...now, heading: undefined });
    });
    return () => cancelAnimationFrame(frame);
  }, [due, now]);
  return element;
}

export function ReviewLink({ question: { id, run_id: run, changes } }: { question: Question }) {
  if (!changes) return null;
  const task = changes.task_id ?? "";
  return (
    <div className="buttons">
      <Link
        className="button"
        href={task ? path`/runs/${run}?task=${task}&view=changes` : path`/runs/${run}?tab=changes`}
        onClick={() =>
          review.set({ question: id, run, task, from: location.pathname + location.search, heading: "changes" })
        }
      >
        <FileDiff /> Review the changes
      </Link>
    </div>
  );
}

export function BackToQuestion({ scope }: { scope: Subject }) {
  const now = useStore(review);
  const open = useQuestions().data?.some((q) => q.id === now?.question);
  if (!now || !open || !concerns(now, scope)) return null;
  return (
    <Link className="button" href={now.from} onClick={() => review.set({ ...now, heading: "question" })}>
      <ArrowLeft /> Back to the question
    </Link>
  );
}
