import { defaultRangeExtractor, useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown } from "lucide-react";
import { useEffect, useLayoutEffect, useRef, useState, type ReactNode } from "react";

interface Props<T> {
  label: string;
  items: readonly T[];
  /** A guess; rows are measured. */
  rowHeight: number | ((item: T) => number);
  /** How many rows are drawn beyond each edge. */
  overscan?: number;
  /** The index of a row to bring into view. */
  reveal?: number;
  /** For rows that change places. Each keeps its elements, and so the focus; the one to reveal is always drawn. */
  keyOf?: (item: T) => string;
  /** Stay at the end as the list grows, until the reader scrolls up. */
  follow?: boolean;
  onNearEnd?: (() => void) | undefined;
  children: (item: T, index: number) => ReactNode;
}

/** A list that renders only the rows in view. */
export function LongList<T>(props: Props<T>) {
  const { label, items, rowHeight, overscan = 6, reveal = -1, follow = false, keyOf, onNearEnd, children } = props;
  const guess = (index: number) => (typeof rowHeight === "number" ? rowHeight : rowHeight(items[index] as T));
  const scroller = useRef<HTMLDivElement>(null);
  const last = useRef({ top: 0, height: 0 });
  const [pinned, setPinned] = useState(follow);
  const list = useVirtualizer({
    count: items.length,
    getScrollElement: () => scroller.current,
    estimateSize: guess,
    // A list that is hidden for a while measures nothing.
    measureElement: (row: HTMLElement) => row.offsetHeight || guess(Number(row.dataset.index)),
    overscan,
    rangeExtractor(range) {
      const near = defaultRangeExtractor(range);
      return keyOf && reveal >= 0 && !near.includes(reveal) ? [...near, reveal].sort((a, b) => a - b) : near;
    },
  });
  const rows = list.getVirtualItems();
  const height = list.getTotalSize();

  useLayoutEffect(() => {
    if (pinned) scroller.current?.scrollTo({ top: height });
  }, [pinned, height]);

  useEffect(() => {
    if (reveal >= 0) list.scrollToIndex(reveal);
  }, [list, reveal]);

  const nearEnd = (rows.at(-1)?.index ?? 0) >= items.length - 50;
  useEffect(() => {
    if (nearEnd) onNearEnd?.();
  }, [nearEnd, onNearEnd]);

  function scrolled({ scrollTop: top, scrollHeight, clientHeight }: HTMLElement) {
    // Measuring rows moves the position too, but no further than it changes the height.
    const rose = last.current.top - top - Math.max(0, last.current.height - scrollHeight);
    if (scrollHeight - top - clientHeight < 8) setPinned(true);
    else if (rose > 1) setPinned(false);
    last.current = { top, height: scrollHeight };
  }

  return (
    <div className="long-list">
      <div
        ref={scroller}
        className="scroller"
        role="region"
        aria-label={label}
        tabIndex={0}
        onScroll={follow ? (event) => scrolled(event.currentTarget) : undefined}
        // The browser's own way there is animated, and ends early once a row on the way is measured.
        onKeyDown={(event) => {
          if (event.target !== event.currentTarget || (event.key !== "Home" && event.key !== "End")) return;
          event.preventDefault();
          if (event.key === "Home") list.scrollToIndex(0, { align: "start" });
          else list.scrollToIndex(items.length - 1, { align: "end" });
        }}
        // What the reader unfolds must stay where it is.
        onClick={({ target }) => {
          if (target instanceof Element && target.closest("summary")) setPinned(false);
        }}
      >
        <ul style={{ height }}>
          {rows.map(({ key, index, start }) => (
            <li
              key={keyOf?.(items[index] as T) ?? key}
              ref={list.measureElement}
              data-index={index}
              style={{ top: start }}
            >
              {children(items[index] as T, index)}
            </li>
          ))}
        </ul>
      </div>
      {follow && !pinned && height > (list.scrollRect?.height ?? 0) && (
        <button className="button to-end" onClick={() => setPinned(true)}>
          <ArrowDown /> Latest
        </button>
      )}
    </div>
  );
}
