import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { FileDiff as FileDiffIcon, RefreshCw } from "lucide-react";
import { Fragment, useEffect, useState } from "react";
import { Link } from "wouter";
import { cache } from "../api/cache";
import { hasCode, path } from "../api/client";
import type { Diff } from "../api/types";
import { Filter } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { plural } from "../kit/format";
import { Empty, Loaded, Notice } from "../kit/states";
import { Counts, Files } from "./Files";
import { readDiff, type Scope } from "./read";
import { BackToQuestion, useArrival } from "./review";
import { visible } from "../kit/visible";

/** What a run has changed in files, or one of its tasks. */
export function Changes({ run, task = "" }: { run: string; task?: string }) {
  const dir = useSelection().get("dir");
  return <Checkout key={dir} scope={{ run, task, dir }} />;
}

const summary = ({ total, live, dir, dirs, note }: Diff) => JSON.stringify([total, live, dir, dirs, note]);

/**
 * Whether the host has had other changes than those shown, since they were read. Its reads follow the run's events,
 * and the clock while work is under way, since no event announces an edit.
 */
function useOutdated(scope: Scope, shown: Diff | undefined) {
  const latest = useQuery({
    queryKey: ["run", scope.run, "diff", scope],
    enabled: !!shown,
    gcTime: 0,
    initialData: shown,
    refetchInterval: ({ state }) => (state.data?.live ? 5000 : false),
    queryFn: () => readDiff(scope, { stat: "true", limit: "1" }),
  }).data;
  const [seen, see] = useState({ shown, latest, outdated: false });
  if (seen.shown !== shown) see({ shown, latest, outdated: false });
  else if (seen.latest !== latest)
    see({ shown, latest, outdated: seen.outdated || (!!shown && !!latest && summary(shown) !== summary(latest)) });
  return seen.outdated;
}

/** The changes in one checkout. What is shown is read when it is opened, and stays until the reader asks for more. */
function Checkout({ scope }: { scope: Scope }) {
  const { set } = useSelection();
  const query = useInfiniteQuery({
    queryKey: ["diff", scope, "files"],
    gcTime: 0,
    initialPageParam: "",
    queryFn: ({ pageParam }) => readDiff(scope, { stat: "true", limit: "1000", page_token: pageParam }),
    getNextPageParam: (page) => page.next_page_token || undefined,
  });
  const diff = query.data?.pages[0];
  const outdated = useOutdated(scope, diff);
  const section = useArrival<HTMLElement>("changes", scope, !query.isPending);
  const more = query.hasNextPage && !query.isFetching && !query.isError;

  // An empty list has no reader to disturb.
  const { refetch } = query;
  const fill = outdated && diff?.total.files === 0;
  useEffect(() => {
    if (fill) void refetch();
  }, [fill, refetch]);

  return (
    <section className="stack changes" aria-label="Changes" tabIndex={-1} ref={section}>
      <div className="filters">
        <BackToQuestion scope={scope} />
        {diff?.dirs && (
          <Filter
            label="Checkout"
            value={diff.dir ?? ""}
            options={[...new Set([diff.dir ?? "", ...diff.dirs])].sort().map((dir) => [dir, visible(dir)])}
            onChoose={(dir) => set({ dir, file: "" }, true)}
          />
        )}
        {diff?.dir && (
          <p className="row grow changes-total">
            <strong>{plural(diff.total.files, "file")}</strong> <Counts {...diff.total} />
            {!diff.dirs && <code className="muted clip">{visible(diff.dir)}</code>}
          </p>
        )}
        {diff && (
          <div className="row changes-state">
            <span role="status">
              {outdated ? (
                <span className="badge" data-status="waiting">
                  out of date
                </span>
              ) : (
                diff.live && (
                  <span className="badge" data-status="running">
                    work under way
                  </span>
                )
              )}
            </span>
            <button className="button" onClick={() => void cache.invalidateQueries({ queryKey: ["diff", scope] })}>
              <RefreshCw className={query.isRefetching ? "spin" : undefined} /> Refresh
            </button>
          </div>
        )}
      </div>
      {hasCode(query.error, "conflict") && <h3>This host cannot show the changes</h3>}
      <Loaded query={query}>
        {({ pages }) =>
          diff && (
            <>
              <Remarks run={scope.run} diff={diff} />
              {diff.total.files === 0 ? (
                <Empty icon={FileDiffIcon} title={emptyTitle(diff)}>
                  {diff.note && <p>{diff.note}</p>}
                </Empty>
              ) : (
                <Files scope={scope} pages={pages} onNearEnd={more ? () => void query.fetchNextPage() : undefined} />
              )}
            </>
          )
        }
      </Loaded>
    </section>
  );
}

function emptyTitle({ dir, live }: Diff) {
  if (!dir) return "No changes were recorded";
  return live ? "No file has changed so far" : "No file was changed";
}

function Remarks({ run, diff: { note, total, dir, dirs, shared_with: others } }: { run: string; diff: Diff }) {
  return (
    <>
      {dirs && (
        <p className="muted">
          Files were changed in more than one checkout. These are the changes in <code>{visible(dir ?? "")}</code>.
        </p>
      )}
      {note && total.files > 0 && <Notice tone="neutral">{note}</Notice>}
      {!!others?.length && (
        <Notice tone="neutral">
          Other tasks worked in this checkout at the same time, so their changes are among these:{" "}
          {others.map((task, i) => (
            <Fragment key={task}>
              {i > 0 && ", "}
              <Link href={path`/runs/${run}?task=${task}`}>{task}</Link>
            </Fragment>
          ))}
          .
        </Notice>
      )}
    </>
  );
}
