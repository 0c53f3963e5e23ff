import type { BaseMessage } from "@langchain/core/messages";
import { useStream } from "@langchain/react";
import { newThreadId } from "langgraph-checkpoint-edge";
import { keepLive } from "langgraph-checkpoint-edge/client";
import { useEffect } from "react";
import type { State } from "../../agent/state.js";
import type { Backend } from "./backends.js";
import { announceEdit } from "./edits.js";

const useLiveStream = keepLive(useStream);

/** A turn changes the lists of threads and memories. Changes this close together read them once. */
const SETTLE_MS = 200;
/** How many turns back an edit looks for a checkpoint to fork from. */
const FORKABLE_TURNS = 30;

/** The input of a turn. It also clears the slow task, which a stopped run may have left half done. */
export function turnOf(id: string, content: string, before: object[] = []): Partial<State> {
  return { messages: [...before, { type: "human", id, content }] as BaseMessage[], task: null };
}

/** LangChain's hook on one thread, with what the page can ask of it. */
export function useChat(threadId: string, { connection, client }: Backend) {
  const stream = useLiveStream<Partial<State>>({ assistantId: "agent", threadId, optimistic: false, ...connection });
  const { messages, isLoading } = stream;
  useEffect(() => {
    const timer = setTimeout(announceEdit, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [isLoading, messages.length > 0]);

  /** Asks a question again on a new branch: in other words, or in the same ones for another reply. */
  async function rewrite(index: number, text: string): Promise<void> {
    const starts = await client.threads.getHistory<Partial<State>>(threadId, {
      metadata: { source: "input" },
      limit: FORKABLE_TURNS,
    });
    const start = starts.find(
      ({ values: { messages: had = [] } }) => had.length === index && had.at(-1)?.id === messages[index - 1]?.id,
    );
    const forkFrom = start?.checkpoint.checkpoint_id ?? undefined;
    // Where that checkpoint is pruned or far back, the later messages are removed instead. The history keeps them too.
    const removals = forkFrom ? [] : messages.slice(index).map(({ id }) => ({ type: "remove", id }));
    await stream.submit(turnOf(newThreadId(), text, removals), { forkFrom });
  }

  /** Continues a run that has failed or was cut off, or else asks for the reply that the last message lacks. */
  async function resume(): Promise<void> {
    const { next } = await client.threads.getState(threadId);
    await stream.submit(next.length > 0 ? null : { messages: [] });
  }

  return {
    ...stream,
    isBusy: isLoading || stream.isThreadLoading,
    rewrite,
    resume,
    continueFrom: (forkFrom: string): Promise<void> => stream.submit(null, { forkFrom }),
  };
}

export type Chat = ReturnType<typeof useChat>;
