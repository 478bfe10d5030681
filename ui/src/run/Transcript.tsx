import { Bot, Brain, ChevronRight, MessageSquare, Wrench } from "lucide-react";
import { memo, useCallback, useEffect, useState } from "react";
import { ApiError, hasCode, path, search } from "../api/client";
import { listen } from "../api/stream";
import { hasEnded } from "../api/model";
import type { Chunk, Error as ErrorBody, Task } from "../api/types";
import { Code } from "../kit/Code";
import { useVisible } from "../kit/environment";
import { LongList } from "../kit/LongList";
import { Markdown } from "../kit/Markdown";
import { Empty, Failure, Loading } from "../kit/states";
import { Blocks, type Block } from "./blocks";
import { PersonMessage, Steering } from "./Steering";

/** Reads a task's transcript, and goes on from where it was after a break, a retry, or a spell in a hidden tab. */
function useTranscript(run: string, task: Task) {
  const [reader] = useState(() => {
    const blocks = new Blocks();
    let after = "";
    return {
      blocks,
      cursor: () => search({ after }),
      add(id: string | undefined, chunk: Chunk) {
        after = id ?? after;
        blocks.add(chunk);
      },
    };
  });
  const [state, setState] = useState<{ blocks?: Block[]; error?: unknown }>({});
  const visible = useVisible();
  const ended = hasEnded(task);

  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const show = () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        setState({ blocks: [...reader.blocks.list] });
      }, 100);
    };
    const fail = (error: unknown) => setState((state) => ({ ...state, error }));
    void listen(stop.signal, {
      route: () => path`/runs/${run}/tasks/${task.id}/stream` + reader.cursor(),
      onOpen: show,
      onEvent({ event, id, data }) {
        if (event === "failure") fail(new ApiError(JSON.parse(data) as ErrorBody));
        else show();
        if (event === "chunk") reader.add(id, JSON.parse(data) as Chunk);
        if (event === "end") stop.abort();
      },
      onBreak(error) {
        if (error instanceof ApiError && !hasCode(error, "unreachable")) fail(error);
      },
    });
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [reader, run, task.id, task.attempt, ended, visible]);
  return state;
}

export function Transcript({ run, task }: { run: string; task: Task }) {
  const { blocks, error } = useTranscript(run, task);
  // Rows come and go as the list scrolls, so which are unfolded is kept here.
  const [unfolded, setUnfolded] = useState<ReadonlySet<number>>(new Set());
  const toggle = useCallback(
    (index: number) =>
      setUnfolded((before) => {
        const after = new Set(before);
        if (!after.delete(index)) after.add(index);
        return after;
      }),
    [],
  );
  return (
    <>
      {!!error && <Failure error={error} />}
      {!blocks && !error && <Loading />}
      {blocks?.length === 0 && <Empty icon={Bot} title="The agent has said nothing yet" />}
      {!!blocks?.length && (
        <LongList label="Transcript" items={blocks} rowHeight={40} follow>
          {(block, i) => (
            <Row
              block={block}
              index={i}
              open={unfolded.has(i)}
              live={!hasEnded(task) && block.attempt === task.attempt && !block.overtaken}
              onToggle={toggle}
            />
          )}
        </LongList>
      )}
      <Steering run={run} task={task} />
    </>
  );
}

interface RowProps {
  block: Block;
  index: number;
  open: boolean;
  live: boolean;
  onToggle: (index: number) => void;
}

const folded = { prompt: MessageSquare, thought: Brain, tool_call: Wrench, tool_result: Wrench };

const Row = memo(function Row({ block, index, open, live, onToggle }: RowProps) {
  const { kind, text } = block;
  const Icon = kind === "text" || kind === "notice" || kind === "message" ? undefined : folded[kind];
  return (
    <div className="block" data-kind={kind} data-nested={!!block.parent}>
      {block.opens && (
        <h3 className="speaker row">
          <Bot /> {block.agent} <span className="muted">attempt {block.attempt}</span>
        </h3>
      )}
      {kind === "text" && <Markdown text={text} />}
      {kind === "notice" && <p className="hint">{text}</p>}
      {kind === "message" && <PersonMessage text={text} state="Delivered" />}
      {Icon && (
        <details open={open}>
          <summary
            onClick={(event) => {
              event.preventDefault();
              onToggle(index);
            }}
          >
            <ChevronRight className="chevron" />
            <Icon />
            {kind !== "tool_call" && <strong>{kind === "prompt" ? "Prompt" : "Thought"}</strong>}
            <span className="clip">{text.slice(0, 200)}</span>
            {block.failed && (
              <span className="badge" data-status="failed">
                failed
              </span>
            )}
            {kind === "tool_call" && block.output === undefined && (
              <span className="badge">{live ? "running" : "no result"}</span>
            )}
          </summary>
          {open && (
            <div className="stack">
              {(kind !== "tool_call" || !block.input) && <Code text={text} />}
              {block.input && <Code text={block.input} language="json" />}
              {block.output && <Code text={block.output} />}
            </div>
          )}
        </details>
      )}
    </div>
  );
});
