import { useMutation } from "@tanstack/react-query";
import { ArrowDown, ArrowUp, ArrowUpToLine } from "lucide-react";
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
  return (
    <div className="queue">
      {move.error && <Failure error={move.error} />}
      <LongList label={`Queue of ${pool.name}`} items={pool.queue} rowHeight={42}>
        {({ run_id: run, holds, wants }, i) => {
          const to = (index: number) => ({
            disabled: index === i || index < 0 || index >= pool.queue.length,
            onClick: () => move.mutate({ run, index }),
          });
          return (
            <div className="row queue-entry">
              <span className="muted place">{i + 1}</span>
              <RunLink id={run} className="clip grow" />
              <span className="badge" data-status={holds > 0 ? "running" : "queued"}>
                {holds > 0 ? `using ${plural(holds, "slot")}` : `waiting for ${plural(wants, "slot")}`}
              </span>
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
    </div>
  );
}
