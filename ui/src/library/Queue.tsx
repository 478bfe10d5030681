import { useMutation } from "@tanstack/react-query";
import { ArrowDown, ArrowUp, ArrowUpToLine } from "lucide-react";
import { useState } from "react";
import { refresh } from "../api/cache";
import { call, path } from "../api/client";
import type { Pool } from "../api/types";
import { IconButton } from "../kit/controls";
import { plural } from "../kit/format";
import { LongList } from "../kit/LongList";
import { Failure } from "../kit/states";
import { RunLink } from "../runs/RunLink";
import { useMay } from "../shell/caller";

/** A pool's runs, front first, with the buttons that reorder them. */
export function Queue({ pool }: { pool: Pool }) {
  const operator = useMay("operator");
  const move = useMutation({
    mutationFn: ({ run, index }: { run: string; index: number }) =>
      call("POST", path`/runs/${run}/position`, { index }),
    onSettled: () => refresh("pools"),
  });
  // A run has two entries while one execution hands over to the next.
  const seen = new Set<string>();
  const entries = pool.queue.map((entry, i) => {
    const key = seen.has(entry.run_id) ? `${entry.run_id} ${i}` : entry.run_id;
    seen.add(key);
    return { ...entry, key };
  });
  // The list follows the run that was moved, for as long as its button has the focus.
  const [moved, setMoved] = useState<string>();
  return (
    <div className="queue">
      {move.error && <Failure error={move.error} />}
      <LongList
        label={`Queue of ${pool.name}`}
        items={entries}
        rowHeight={42}
        keyOf={({ key }) => key}
        reveal={entries.findIndex(({ key }) => key === moved)}
      >
        {({ key, run_id: run, holds, wants, woken }, i) => {
          const to = (index: number) => {
            const impossible = index === i || index < 0 || index >= entries.length;
            return {
              // A button that is disabled outright loses the focus.
              "aria-disabled": impossible,
              onClick() {
                if (impossible) return;
                setMoved(key);
                move.mutate({ run, index });
              },
              onBlur: () => setMoved(undefined),
            };
          };
          return (
            <div className="row queue-entry">
              <span className="muted place">{i + 1}</span>
              <RunLink id={run} className="clip grow" />
              {(holds > 0 || !woken) && (
                <span className="badge" data-status={holds > 0 ? "running" : "queued"}>
                  {holds > 0
                    ? `using ${plural(holds, "slot")}`
                    : wants > 0
                      ? `waiting for ${plural(wants, "slot")}`
                      : "needs no slot now"}
                </span>
              )}
              {!!woken && (
                <span className="badge" data-status="waiting">
                  goes first
                </span>
              )}
              {operator && (
                <>
                  <IconButton icon={ArrowUpToLine} label="Move to the front" {...to(0)} />
                  <IconButton icon={ArrowUp} label="Move up" {...to(i - 1)} />
                  <IconButton icon={ArrowDown} label="Move down" {...to(i + 1)} />
                </>
              )}
            </div>
          );
        }}
      </LongList>
      {entries.some(({ woken }) => woken) && (
        <p className="padded muted">A run that is back from a wait goes first, whatever its place in the queue.</p>
      )}
    </div>
  );
}
