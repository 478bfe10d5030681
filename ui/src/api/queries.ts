// What the dashboard reads. The keys are those that live.ts refreshes.
import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { cache } from "./cache";
import { get, path, search } from "./client";
import { hasEnded, type Question } from "./model";
import type * as api from "./types";

export const runsPerPage = 50;

/** A page of runs. A search gets short pages from the server, so several of those may go into one. */
export const useRuns = (filter: Record<string, string>, enabled = true) =>
  useQuery({
    queryKey: ["runs", filter],
    enabled,
    placeholderData: keepPreviousData,
    async queryFn() {
      const runs = new Map<string, api.Run>();
      let next = filter.page_token ?? "";
      for (let calls = 0; calls === 0 || (next && runs.size < runsPerPage && calls < 10); calls++) {
        const limit = String(runsPerPage - runs.size);
        const page = await get<api.RunList>(`/runs${search({ ...filter, limit, page_token: next })}`);
        for (const run of page.runs) runs.set(run.id, run);
        next = page.next_page_token;
      }
      return { runs: [...runs.values()], next };
    },
  });

/** No event tells of a session's gauges, so what shows them is polled while an agent runs. */
const gaugeInterval = 2000;
const whileAgentsRun = (id: string) => () =>
  cache.getQueryData<api.Run>(["run", id])?.running_sessions ? gaugeInterval : false;

export const useRun = (id: string) =>
  useQuery({
    queryKey: ["run", id],
    queryFn: () => get<api.Run>(path`/runs/${id}`),
    refetchInterval: whileAgentsRun(id),
  });

export const useRunGraph = (id: string) =>
  useQuery({
    queryKey: ["run", id, "graph"],
    queryFn: () => get<api.RunGraph>(path`/runs/${id}/graph`),
    refetchInterval: whileAgentsRun(id),
  });

/** A run's totals. They are on every page of its manifest, so the shortest will do. */
export const useTotals = (id: string) =>
  useQuery({
    queryKey: ["run", id, "totals"],
    queryFn: () => get<api.Manifest>(path`/runs/${id}/manifest?limit=1`),
    refetchInterval: whileAgentsRun(id),
  });

export const useTasks = (id: string, filter: { node: string; status: string }, enabled = true) =>
  useInfiniteQuery({
    enabled,
    queryKey: ["run", id, "tasks", filter],
    initialPageParam: "",
    queryFn: ({ pageParam }) =>
      get<api.TaskList>(path`/runs/${id}/tasks` + search({ ...filter, limit: "1000", page_token: pageParam })),
    getNextPageParam: (page) => page.next_page_token || undefined,
    select: ({ pages }) => pages.flatMap((page) => page.tasks),
  });

export const useTask = (id: string, task: string) =>
  useQuery({
    queryKey: ["run", id, "task", task],
    queryFn: () => get<api.Task>(path`/runs/${id}/tasks/${task}`),
    refetchInterval: whileAgentsRun(id),
  });

/** A run's work log. Each read adds what is new. No event announces a line, so an open run's log is polled. */
export function useLog(run: api.Run) {
  // An id can be used again once its run is deleted.
  const queryKey = ["run", run.id, "log", run.created_at];
  return useQuery({
    queryKey,
    refetchInterval: hasEnded(run) ? false : 2000,
    async queryFn() {
      let log = cache.getQueryData<Pick<api.Log, "entries" | "cursor">>(queryKey) ?? { entries: [], cursor: "" };
      for (;;) {
        const page = await get<api.Log>(path`/runs/${run.id}/log` + search({ page_token: log.cursor }));
        const entries = page.entries.length > 0 ? log.entries.concat(page.entries) : log.entries;
        if (page.cursor !== log.cursor) log = { entries, cursor: page.cursor };
        if (!page.next_page_token) return log;
      }
    },
    select: (log) => log.entries,
  });
}

/**
 * All open questions, or those of a run and its descendants.
 * The oldest is first, so that a new one never pushes another from under a finger.
 */
export const useQuestions = (run = "") =>
  useQuery({
    queryKey: ["questions", run],
    async queryFn() {
      const all = new Map<string, Question>();
      let page_token = "";
      do {
        const page = await get<api.RequestList>(`/requests${search({ run, limit: "1000", page_token })}`);
        for (const question of page.requests) all.set(question.id, question as Question);
        page_token = page.next_page_token;
      } while (page_token);
      return [...all.values()].sort(byAge);
    },
  });

export const isMine = (q: Question) => !q.cannot_answer;

/** The open questions that whoever is signed in may answer. */
export function useMyQuestions() {
  const { data } = useQuestions();
  return useMemo(() => data?.filter(isMine), [data]);
}

/** The closed questions of a run and its descendants. */
export const useClosedQuestions = (run: string) =>
  useInfiniteQuery({
    queryKey: ["closed-questions", run],
    // A child's question may have closed while no page showed them.
    staleTime: 0,
    initialPageParam: "",
    queryFn: ({ pageParam }) =>
      get<api.RequestList>(`/requests${search({ run, status: "closed", limit: "50", page_token: pageParam })}`),
    getNextPageParam: (page) => page.next_page_token || undefined,
    select: ({ pages }) => pages.flatMap((page) => page.requests as Question[]),
  });

export const byAge = (a: Question, b: Question) => Date.parse(a.created_at) - Date.parse(b.created_at);

const workflowList = { queryKey: ["workflows"], queryFn: () => get<api.WorkflowList>("/workflows") };
export const useWorkflows = () => useQuery({ ...workflowList, select: (list) => list.workflows });
export const useLoadErrors = () => useQuery(workflowList).data?.load_errors ?? [];

export const useSource = (name: string) =>
  useQuery({
    queryKey: ["workflows", name, "source"],
    queryFn: async () => (await get<api.Source>(path`/workflows/${name}/source`)).files,
  });

export const usePools = () =>
  useQuery({ queryKey: ["pools"], queryFn: async () => (await get<api.PoolList>("/pools")).pools });

export const usePlugins = () =>
  useQuery({ queryKey: ["plugins"], queryFn: async () => (await get<api.PluginList>("/plugins")).plugins });

export const useHealth = () => useQuery({ queryKey: ["health"], queryFn: () => get<api.Health>("/health") });
