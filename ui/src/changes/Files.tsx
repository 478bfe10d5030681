import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ChevronDown, ChevronUp, Search, SearchX } from "lucide-react";
import { lazy, Suspense, useMemo, useState } from "react";
import { ErrorBoundary } from "react-error-boundary";
import { Link } from "wouter";
import type { Diff, FileDiff } from "../api/types";
import { Filter, IconButton } from "../kit/controls";
import { usePhone, useSelection } from "../kit/environment";
import { count, words } from "../kit/format";
import { LongList } from "../kit/LongList";
import { Empty, Failure, Loaded, Loading } from "../kit/states";
import { createPreference, useStore } from "../kit/store";
import { describe } from "./describe";
import { readDiff, type Scope } from "./read";
import { visible } from "../kit/visible";

const Patch = lazy(() => import("./Patch"));

const layout = createPreference("diff", "unified");
const layouts = [
  ["unified", "Unified"],
  ["split", "Side by side"],
];
const tones = { added: "done", modified: "running", deleted: "failed", renamed: "paused" };

export const Counts = ({ added, removed }: { added: number; removed: number }) => (
  <span className="counts">
    <span data-status="done">+{count(added)}</span> <span data-status="failed">−{count(removed)}</span>
  </span>
);

interface Props {
  scope: Scope;
  pages: Diff[];
  onNearEnd: (() => void) | undefined;
}

/** The list of changed files, and the patch of the one that is selected. */
export function Files({ scope, pages, onNearEnd }: Props) {
  const { get, set, href } = useSelection();
  const [text, setText] = useState("");
  const all = useMemo(() => pages.flatMap((page) => page.files), [pages]);
  const files = useMemo(() => all.filter((f) => f.path.toLowerCase().includes(text.toLowerCase())), [all, text]);
  // A refresh may bring a new first file, which must not take the place of the one being read.
  const [first] = useState(all[0]?.path ?? "");
  const selected = get("file") || first;
  const at = files.findIndex((file) => file.path === selected);
  const split = useStore(layout) === "split";
  const phone = usePhone();
  const step = (file: FileDiff | undefined) => ({
    "aria-disabled": !file,
    onClick: () => file && set({ file: file.path }, true),
  });

  return (
    <div className="changes-panes">
      <div className="card file-list">
        <label className="search">
          <Search />
          <input
            type="search"
            aria-label="Find a file"
            placeholder="Find a file"
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
        </label>
        <LongList label="Changed files" items={files} rowHeight={32} reveal={at} onNearEnd={onNearEnd}>
          {(file) => (
            <Link
              className="row file"
              href={href({ file: file.path })}
              replace
              title={visible(file.path)}
              aria-current={file.path === selected}
              data-row
            >
              <span className="file-status" data-status={tones[file.status]} role="img" aria-label={file.status}>
                {words(file.status).charAt(0)}
              </span>
              <span className="clip grow file-path">
                <bdi dir="ltr">{visible(file.path)}</bdi>
              </span>
              {file.binary ? <span className="muted counts">binary</span> : <Counts {...file} />}
            </Link>
          )}
        </LongList>
        {files.length === 0 && !pages.at(-1)?.next_page_token && <Empty icon={SearchX} title="No files match" />}
      </div>
      <div className="card patch">
        <div className="row patch-head">
          <h3 className="grow">
            <code>{visible(selected)}</code>
          </h3>
          {!phone && (
            <Filter label="Layout" value={split ? "split" : "unified"} options={layouts} onChoose={layout.set} />
          )}
          <IconButton icon={ChevronUp} label="Previous file" data-repeats {...step(files[at - 1])} />
          <IconButton icon={ChevronDown} label="Next file" data-repeats {...step(files[at + 1])} />
        </div>
        <OneFile scope={scope} dir={pages[0]?.dir ?? ""} path={selected} split={split && !phone} />
      </div>
    </div>
  );
}

function OneFile({ scope, dir, path, split }: { scope: Scope; dir: string; path: string; split: boolean }) {
  const query = useQuery({
    queryKey: ["diff", scope, "patch", dir, path],
    gcTime: 0,
    placeholderData: keepPreviousData,
    queryFn: () => readDiff({ ...scope, dir }, { path }),
  });
  // The last file keeps its room, unseen, while the next is read, so the page does not jump.
  return (
    <div className="patch-body" aria-busy={query.isPlaceholderData}>
      {query.isPlaceholderData && <Loading />}
      <Loaded query={query}>
        {({ files: [file] }) =>
          file ? (
            <div key={file.path}>
              {describe(file).map((remark) => (
                <p key={remark} className="patch-remark">
                  {remark}
                </p>
              ))}
              {file.patch && !file.binary && (
                <ErrorBoundary FallbackComponent={Unshown}>
                  <Suspense fallback={<Loading />}>
                    <Patch path={file.path} patch={file.patch} split={split} />
                  </Suspense>
                </ErrorBoundary>
              )}
            </div>
          ) : (
            <Empty icon={SearchX} title="This file is not among the changes" />
          )
        }
      </Loaded>
    </div>
  );
}

/** The viewer is a file of its own, which a host no longer has once it is upgraded. */
const Unshown = ({ error }: { error: unknown }) => (
  <Failure error={`The diff cannot be shown. Reload the page, or use trellis diff. (${String(error)})`} />
);
