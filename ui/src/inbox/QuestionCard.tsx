import { useMutation } from "@tanstack/react-query";
import { MessageCircleQuestion, ShieldAlert } from "lucide-react";
import { memo } from "react";
import { Link } from "wouter";
import { cache, refresh } from "../api/cache";
import { call, hasCode, path } from "../api/client";
import { objectText } from "../api/json";
import type { Question } from "../api/model";
import { ReviewLink, useArrival } from "../changes/review";
import { SchemaForm, type Draft } from "../forms/SchemaForm";
import { words } from "../kit/format";
import { Failure, Notice } from "../kit/states";
import { Time } from "../kit/Time";
import { Answer, Outcome, useClosed } from "./closed";
import { dropDraft, drafts, keepDraft } from "./drafts";
import { Prompt } from "./Prompt";

/** The buttons of a question that needs no typing. */
function choices({ mode, options }: Question): { label: string; value: unknown }[] | undefined {
  if (mode === "confirm") {
    return [
      { label: "Yes", value: true },
      { label: "No", value: false },
    ];
  }
  if (mode === "text" || mode === "form") return undefined;
  return options.map((value) => ({ label: mode === "permission" ? words(value) : value, value }));
}

interface Props {
  question: Question;
  draft: Draft | undefined;
  closed: boolean;
  /** The run whose page this is, if it is a run's. */
  page: string | undefined;
}

export const QuestionCard = memo(function QuestionCard({ question: q, draft = {}, closed, page }: Props) {
  const answer = useMutation({
    mutationFn: (value: string | undefined) =>
      call("POST", path`/requests/${q.id}/answer`, objectText({ value: value ?? (q.mode === "text" ? '""' : "null") })),
    onSuccess() {
      dropDraft(q.id);
      cache.setQueriesData<Question[]>({ queryKey: ["questions"] }, (all) => all?.filter(({ id }) => id !== q.id));
    },
    onError(error, value) {
      // A draft keeps the card, which says who was first. A button has left none.
      if (hasCode(error, "conflict") && !drafts.get().has(q.id)) keepDraft(q, { json: value ?? '""' }, page);
    },
    onSettled: () => refresh("questions"),
  });
  const card = useArrival<HTMLElement>("question", { question: q.id });
  const permission = q.mode === "permission";
  const withRun = q.run_id !== page;
  const buttons = choices(q);

  return (
    <article
      className="card padded stack question"
      aria-label={`${permission ? "Permission" : "Question"} from ${q.node}`}
      tabIndex={-1}
      ref={card}
    >
      <div className="row wrap question-head">
        {permission ? <ShieldAlert /> : <MessageCircleQuestion />}
        <Link className="clip" href={path`/runs/${q.run_id}` + (withRun ? "" : `?task=${q.task_id}`)} data-row>
          {withRun ? q.run_title || q.run_id : `${q.node} ${q.task_id}`}
        </Link>
        {page && withRun && <span className="badge">child</span>}
        <span className="muted grow clip question-origin">{withRun && `${q.workflow} / ${q.node}`}</span>
        {q.approvers && !q.cannot_answer && <span className="muted clip">for {q.approvers.join(", ")}</span>}
        {q.deadline && (
          <span className="badge" data-status="waiting">
            closes <Time at={q.deadline} future />
          </span>
        )}
        <span className="muted">
          <Time at={q.created_at} />
        </span>
      </div>
      <Prompt question={q} />
      <ReviewLink question={q} />
      {closed && !answer.isPending && <TooLate id={q.id} />}
      {q.cannot_answer ? (
        <p className="muted">{q.cannot_answer}</p>
      ) : buttons ? (
        <>
          {answer.error && !closed && <Failure error={answer.error} />}
          <div className="buttons choices">
            {buttons.map(({ label, value }, i) => (
              <button
                key={i}
                className={i === 0 && q.mode !== "choice" ? "button primary" : "button"}
                disabled={answer.isPending || closed}
                onClick={({ detail: clicks }) => {
                  // The second click of a double one was not meant for the question that has slid under it.
                  if (clicks < 2) answer.mutate(JSON.stringify(value));
                }}
              >
                {label}
              </button>
            ))}
          </div>
        </>
      ) : (
        <SchemaForm
          schema={q.schema}
          label="Your answer"
          draft={draft}
          onDraft={(next) => keepDraft(q, next, page)}
          onSubmit={answer.mutate}
          submission={closed ? { ...answer, error: null } : answer}
          verb="Send answer"
          disabled={closed}
        />
      )}
    </article>
  );
});

/** Says what became of a question whose answer was being given. */
function TooLate({ id }: { id: string }) {
  const closed = useClosed(id);
  const discard = (
    <button className="button" onClick={() => dropDraft(id)}>
      Discard
    </button>
  );
  return (
    <Notice tone="waiting" action={discard}>
      {closed ? <Outcome closed={closed} /> : "This question was answered elsewhere or withdrawn."} What you gave here
      has not been recorded.
      {closed && <Answer closed={closed} />}
    </Notice>
  );
}
