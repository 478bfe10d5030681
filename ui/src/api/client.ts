import { createStore } from "../kit/store";
import { parseExact } from "./json";
import type { Closed } from "./model";
import type { Caller, Error as ErrorBody, Problem } from "./types";

/** Who is signed in: null for nobody, and undefined until the server has said. */
export const caller = createStore<Caller | null | undefined>(undefined);

export class ApiError extends Error {
  readonly code: string;
  readonly detail: string | undefined;
  readonly problems: Problem[];
  /** What became of the request that the call was about, if that is no longer open. */
  readonly closed: Closed | undefined;

  constructor(body: ErrorBody | { code: "unreachable"; error: string; detail?: never; problems?: never }) {
    super(body.error);
    this.code = body.code;
    this.detail = body.detail;
    this.problems = body.problems ?? [];
    this.closed = "outcome" in body ? body : undefined;
  }
}

export const hasCode = (error: unknown, ...codes: string[]) => error instanceof ApiError && codes.includes(error.code);

/** Whether a request is known to have had no effect. After any other error, it may have had one. */
export const isRefusal = (error: unknown) =>
  hasCode(
    error,
    "bad_request",
    "invalid",
    "invalid_input",
    "invalid_answer",
    "too_large",
    "conflict",
    "not_found",
    "forbidden",
  );

/** A template tag for paths, which escapes what is put into them. */
export const path = (parts: TemplateStringsArray, ...values: string[]) =>
  String.raw(parts, ...values.map(encodeURIComponent));

/** A query string of the values that are not empty. */
export const search = (values: Record<string, string | undefined>) =>
  `?${new URLSearchParams(Object.entries(values).filter((entry): entry is [string, string] => !!entry[1])).toString()}`;

/** An id that makes a request safe to repeat. crypto.randomUUID is missing over plain HTTP. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(6)), (b) => b.toString(16).padStart(2, "0")).join("");

/** Returns a successful reply, or throws an ApiError. */
export async function reach(route: string, init: RequestInit): Promise<Response> {
  const unsure = (init.method ?? "GET") === "GET" ? "" : " What you asked for may or may not have been done.";
  const reply = await fetch(`/api${route}`, init).catch(() => {
    throw new ApiError({ code: "unreachable", error: `No reply came from the server.${unsure}` });
  });
  if (reply.ok) return reply;
  if (reply.status === 401) caller.set(null);
  if (reply.headers.get("Content-Type")?.includes("json")) throw new ApiError((await reply.json()) as ErrorBody);
  throw new ApiError({ code: "unreachable", error: `A proxy replied ${reply.status} ${reply.statusText}.${unsure}` });
}

/** Calls the API. A body that is a string is JSON text already. */
export async function call<T = unknown>(method: string, route: string, body?: object | string): Promise<T> {
  const reply = await reach(route, {
    method,
    headers: body ? { "Content-Type": "application/json" } : {},
    body: typeof body === "object" ? JSON.stringify(body) : body,
  });
  return parseExact((await reply.text()) || "null") as T;
}

export const get = <T>(route: string) => call<T>("GET", route);

export const readCaller = async () => caller.set(await get<Caller>("/caller"));
