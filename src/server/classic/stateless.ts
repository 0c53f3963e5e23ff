// A stateless run never touches the store, so neither a disconnect nor a crash can leave anything behind.
import type { RunnableConfig } from "@langchain/core/runnables";
import { IterableReadableStream } from "@langchain/core/utils/stream";
import { Command, INTERRUPT } from "@langchain/langgraph/web";
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { chunksOf } from "../../agent/background/chunks.js";
import type { Chunk } from "../../agent/background/events.js";
import { outsideGraph } from "../../agent/context.js";
import { sleep } from "../../base/backoff.js";
import { uniqueId } from "../../base/clock.js";
import { describeError } from "../../base/errors.js";
import { retryPolicy } from "../../runs/retry.js";
import { requireGraph, type ServerContext } from "../context.js";
import { badRequest } from "../http/errors.js";
import { runConfig } from "../runs/launcher.js";
import type { RunSpec } from "../runs/manager.js";
import { holdsInterrupts } from "./frames.js";
import type { RunRequest } from "./request.js";

/** Calls the graph, again after a transient error, and resolves to how it ended. */
async function attempts(
  server: ServerContext,
  { assistantId, input, command, stream }: RunSpec,
  config: RunnableConfig,
  emit: (chunk: Chunk) => void,
): Promise<unknown> {
  const graph = requireGraph(server, assistantId);
  const retry = retryPolicy(server.settings.retry);
  let next = command ? new Command(command as ConstructorParameters<typeof Command>[0]) : input;
  for (let failures = 0; ; next = null) {
    const interrupts: unknown[] = [];
    let states = 0;
    try {
      for await (const chunk of chunksOf(graph, stream, next as never, config)) {
        emit(chunk);
        if (chunk.mode !== "values" || chunk.namespace.length > 0) continue;
        if (holdsInterrupts(chunk.data)) interrupts.push(...(chunk.data as { [INTERRUPT]: unknown[] })[INTERRUPT]);
        // The first state is the one that the attempt starts from. Attempts are counted for each step.
        else if (++states > 1) failures = 0;
      }
      return { state: interrupts.length > 0 ? "interrupted" : "idle", interrupts };
    } catch (error) {
      const delayMs = config.signal?.aborted ? undefined : retry(error)?.(++failures);
      if (delayMs === undefined) throw error;
      await sleep(delayMs, config.signal);
      emit({ namespace: [], mode: "restart", data: { discarded: [] } });
    }
  }
}

/** Prepares a run. The result starts it, and is given a signal that aborts when the client leaves. */
export async function statelessRun(
  server: ServerContext,
  runId: string,
  { spec, cancelOnDisconnect }: RunRequest,
): Promise<(left: AbortSignal) => AsyncIterable<Chunk>> {
  if (spec.command?.resume !== undefined) throw badRequest("A stateless run has no interrupt for command.resume.");
  if (spec.input === undefined && !spec.command) throw badRequest("A stateless run needs an input.");
  const threadId = uniqueId();
  await server.runs.validate(threadId, spec);
  const given = await runConfig(server.settings, threadId, { ...spec, runId });
  // Interrupts and retries need a saver, so the run gets one that ends with it.
  const configurable = { ...given.configurable, thread_id: threadId, __pregel_checkpointer: new MemorySaver() };
  return (left) =>
    new IterableReadableStream<Chunk>({
      start(controller) {
        const config = { ...given, configurable, durability: "exit", ...(cancelOnDisconnect && { signal: left }) };
        const emit = (chunk: Chunk): void => {
          if (!left.aborted) controller.enqueue(chunk);
        };
        const ended = outsideGraph(() => attempts(server, spec, config, emit))
          .catch((error: unknown) => ({ state: "failed", interrupts: [], error: describeError(error) }))
          .then((data) => {
            emit({ namespace: [], mode: "end", data });
            controller.close();
          })
          // The stream was cancelled.
          .catch(() => {});
        server.settings.waitUntil?.(ended);
      },
    });
}
