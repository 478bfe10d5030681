import { ScrollText } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useLog } from "../api/queries";
import type { LogEntry, Run } from "../api/types";
import { useSelection } from "../kit/environment";
import { LongList } from "../kit/LongList";
import { Empty, Loaded } from "../kit/states";

export function LogLine({ entry, children }: { entry: LogEntry; children?: ReactNode }) {
  const time = new Date(entry.time);
  return (
    <div className="log-line">
      <time dateTime={entry.time} title={time.toLocaleString()}>
        {time.toLocaleTimeString([], { hourCycle: "h23" })}
      </time>
      <span className="log-source">{entry.source}</span>
      {children}
      <span className="log-text">
        {entry.by && <strong>{entry.by} </strong>}
        {entry.text}
      </span>
    </div>
  );
}

export function Log({ run }: { run: Run }) {
  const { href } = useSelection();
  return (
    <div className="card">
      <Loaded query={useLog(run)}>
        {(entries) =>
          entries.length === 0 ? (
            <Empty icon={ScrollText} title="The work log is empty">
              <p>
                Nodes write here with <code>graph.Log</code>, and so do agents.
              </p>
            </Empty>
          ) : (
            <LongList label="Work log" items={entries} rowHeight={30} follow>
              {(entry) => (
                <LogLine entry={entry}>
                  {entry.task_id && (
                    <Link className="log-node clip" href={href({ tab: "", task: entry.task_id })}>
                      {entry.node} {entry.task_id}
                    </Link>
                  )}
                </LogLine>
              )}
            </LongList>
          )
        }
      </Loaded>
    </div>
  );
}
