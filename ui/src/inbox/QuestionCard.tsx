import { useMutation } from "@tanstack/react-query";
import { MessageCircleQuestion, ShieldAlert } from "lucide-react";
import { memo } from "react";
import { Link } from "wouter";
import { cache, refresh } from "../api/cache";
import { call, hasCode, isRefusal, path } from "../api/client";
import { objectText, parseExact } from "../api/json";
import type { Question } from "../api/model";
import { ReviewLink, useArrival } from "../changes/review";
import { encode } from "../forms/schema";
import { hasContent, SchemaForm, type Draft } from "../forms/SchemaForm";
import { words } from "../kit/format";
import { reportFailure } from "../kit/outcome";
import { useSteady } from "../kit/presses";
import { Failure, Notice } from "../kit/states";
import { Time } from "../kit/Time";
import { useCaller } from "../shell/caller";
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
  const card = useArrival<HTMLElement>("question", { question: q.id });
  const steady = useSteady(card);
  const buttons = choices(q);
  const answer = useMutation({
    mutationFn: (value: string | undefined) =>
      call("POST", path`/requests/${q.id}/answer`, objectText({ value: value ?? "null" })),
    onSuccess() {
      dropDraft(q.id);
      cache.setQueriesData<Question[]>({ queryKey: ["questions"] }, (all) => all?.filter(({ id }) => id !== q.id));
    },
    onError(error, value) {
      // A draft keeps the card, which says who was first. A button has left none.
      const mayHaveClosed = hasCode(error, "conflict") || !isRefusal(error);
      if (mayHaveClosed && (buttons || !drafts.get().has(q.id))) keepDraft(q, { json: value ?? "null" }, page);
      if (!card.current) reportFailure(`Your answer to ${q.node}`, error);
    },
    onSettled: () => refresh("questions"),
  });
  const permission = q.mode === "permission";
  const withRun = q.run_id !== page;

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
      {closed && !answer.isPending && <TooLate id={q.id} given={draft.json ?? encode(q.schema, draft.fields)} />}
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
                aria-disabled={!steady}
                onClick={() => {
                  if (steady) answer.mutate(JSON.stringify(value));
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
          required
          disabled={closed || (!steady && !hasContent(draft))}
        />
      )}
    </article>
  );
});

/** Says what became of a question whose answer was being given. */
function TooLate({ id, given }: { id: string; given: string | undefined }) {
  const closed = useClosed(id);
  const own = useCaller()?.name === closed?.by && sameValue(given, closed?.value);
  const discard = (
    <button className="button" onClick={() => dropDraft(id)}>
      {own ? "Dismiss" : "Discard"}
    </button>
  );
  return (
    <Notice tone={own ? "neutral" : "waiting"} action={discard}>
      {closed ? <Outcome closed={closed} /> : "This question has closed."}{" "}
      {closed && (own ? "Your answer has arrived." : "What you gave here has not been recorded.")}
      {closed && <Answer closed={closed} />}
    </Notice>
  );
}

function sameValue(text: string | undefined, value: unknown) {
  try {
    return JSON.stringify(parseExact(text ?? "")) === JSON.stringify(value);
  } catch {
    return false;
  }
}
