import { MessageCircleQuestion, ShieldAlert } from "lucide-react";
import { useEffect } from "react";
import { Link } from "wouter";
import { path } from "../api/client";
import type { Question } from "../api/model";
import { useClosedQuestions } from "../api/queries";
import { Empty, Loaded } from "../kit/states";
import { Answer, Outcome } from "./closed";
import { Prompt } from "./Prompt";

/** The questions and permission requests of a run and its descendants that have closed, with who answered what. */
export function ClosedQuestions({ run }: { run: string }) {
  const query = useClosedQuestions(run);
  const { data, hasNextPage, isFetching, isError, fetchNextPage } = query;
  // The first pages of a large tree of runs may be empty.
  const searching = data?.length === 0 && hasNextPage && !isFetching && !isError;
  useEffect(() => {
    if (searching) void fetchNextPage();
  }, [searching, fetchNextPage]);
  return (
    <Loaded query={query}>
      {(all) => (
        <>
          {all.length === 0 && !hasNextPage && (
            <div className="card">
              <Empty icon={MessageCircleQuestion} title="No question has closed">
                <p>
                  Questions and permission requests are listed here once they are answered, time out or are withdrawn.
                </p>
              </Empty>
            </div>
          )}
          {all.map((q) => (
            <ClosedCard key={q.id} question={q} page={run} />
          ))}
          {hasNextPage && (
            <button className="button" disabled={isFetching} onClick={() => void fetchNextPage()}>
              Show more
            </button>
          )}
        </>
      )}
    </Loaded>
  );
}

function ClosedCard({ question: q, page }: { question: Question; page: string }) {
  const permission = q.mode === "permission";
  return (
    <article
      className="card padded stack"
      aria-label={`Closed ${permission ? "permission" : "question"} from ${q.node}`}
    >
      <div className="row wrap question-head">
        {permission ? <ShieldAlert /> : <MessageCircleQuestion />}
        <Link className="clip" href={path`/runs/${q.run_id}` + `?task=${q.task_id}`}>
          {q.node} {q.task_id}
        </Link>
        {q.run_id !== page && <span className="badge">child</span>}
        <span className="muted grow clip">{q.run_id !== page && q.workflow}</span>
        <Outcome closed={q} />
      </div>
      <Prompt question={q} />
      <Answer closed={q} />
    </article>
  );
}
