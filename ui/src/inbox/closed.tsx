import { useQuery } from "@tanstack/react-query";
import { ApiError, get, path } from "../api/client";
import type { Closed } from "../api/model";
import { Code } from "../kit/Code";
import { Time } from "../kit/Time";

/** How a request has closed, which the refusal to read it says. It is undefined until that is known. */
export function useClosed(id: string) {
  const { data } = useQuery({
    queryKey: ["closed", id],
    queryFn: () =>
      get(path`/requests/${id}`).then(
        () => null,
        (error: unknown) => {
          if (error instanceof ApiError && error.closed) return error.closed;
          throw error;
        },
      ),
  });
  return data ?? undefined;
}

/** A sentence that says how a request has closed. */
export function Outcome({ closed: { outcome, by, closed_at } }: { closed: Closed }) {
  return (
    <span>
      {outcome === "answered" ? (
        <>
          Answered by <strong>{by}</strong>
        </>
      ) : outcome === "timed_out" ? (
        "Timed out"
      ) : (
        "Withdrawn"
      )}{" "}
      {closed_at && <Time at={closed_at} />}.
    </span>
  );
}

export function Answer({ closed: { outcome, value } }: { closed: Closed }) {
  if (outcome !== "answered") return null;
  if (typeof value === "boolean") return <Code text={value ? "Yes" : "No"} />;
  return typeof value === "string" ? (
    <Code text={value} />
  ) : (
    <Code text={JSON.stringify(value ?? null, null, 2)} language="json" />
  );
}
