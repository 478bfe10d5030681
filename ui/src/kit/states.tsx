import type { UseQueryResult } from "@tanstack/react-query";
import { Info, LoaderCircle, TriangleAlert, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { ApiError } from "../api/client";

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <p className="empty-title">{title}</p>
      {children}
    </div>
  );
}

export const Loading = () => (
  <p className="loading" role="status">
    <LoaderCircle className="spin" /> Loading…
  </p>
);

interface NoticeProps {
  tone: "failed" | "waiting" | "neutral";
  action?: ReactNode;
  children: ReactNode;
}

export function Notice({ tone, action, children }: NoticeProps) {
  return (
    <div className="notice" data-status={tone} role={tone === "failed" ? "alert" : "status"}>
      {tone === "neutral" ? <Info /> : <TriangleAlert />}
      <div className="notice-text">{children}</div>
      {action}
    </div>
  );
}

/** An error with the whole of its cause. */
export function Failure({ error, action }: { error: unknown; action?: ReactNode }) {
  return (
    <Notice tone="failed" action={action}>
      {error instanceof Error ? error.message : String(error)}
      {error instanceof ApiError && error.detail && <pre>{error.detail}</pre>}
    </Notice>
  );
}

interface LoadedProps<T> {
  query: Pick<UseQueryResult<T>, "data" | "error"> & { refetch: () => Promise<unknown> };
  children: (data: T) => ReactNode;
}

/** A query's data, which stays when a later read fails. Of a lost connection the page's banner tells. */
export function Loaded<T>({ query: { data, error, refetch }, children }: LoadedProps<T>) {
  const explained = data !== undefined && error instanceof ApiError && error.code === "unreachable";
  const retry = (
    <button className="button" onClick={() => void refetch()}>
      Try again
    </button>
  );
  return (
    <>
      {error && !explained && <Failure error={error} action={retry} />}
      {data === undefined ? !error && <Loading /> : children(data)}
    </>
  );
}
