import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { sleep } from "../base/backoff.js";
import { withHandler } from "./callbacks.js";
import { saverKey } from "./config.js";
import type { Graph } from "./internals.js";
import { storesEachStep } from "./versions.js";

const originals = /* @__PURE__ */ new WeakMap<BaseCheckpointSaver, BaseCheckpointSaver>();

/** The saver behind a task's. Unlike the barrier's, it rejects if a write fails. */
export function withoutBarrier(saver: BaseCheckpointSaver): BaseCheckpointSaver {
  return originals.get(saver) ?? saver;
}

/**
 * Makes each node wait until all that came before it is stored, as `durability: "sync"` promises. An older
 * LangGraph waits only at the end of the run, so that a crash would repeat steps that had finished.
 */
export async function withStepBarrier<T>(
  graph: Graph,
  saver: BaseCheckpointSaver,
  config: RunnableConfig,
  drive: (config: RunnableConfig) => Promise<T>,
): Promise<T> {
  if (storesEachStep()) return drive(config);
  const writes = new Set<Promise<unknown>>();
  const failures: unknown[] = [];
  const throwIfFailed = (): void => {
    if (failures.length > 0) throw failures[0];
  };
  // LangGraph would leave a failed write's rejection unhandled, which ends a Node process. So it sees no failure.
  const watch = async (start: () => Promise<unknown>): Promise<unknown> => {
    if (failures.length > 0) return undefined;
    const write = start().catch((error: unknown) => void failures.push(error));
    writes.add(write);
    await write;
    writes.delete(write);
    return write;
  };
  const watched = new Proxy(saver, {
    get(target, name) {
      const member: unknown = Reflect.get(target, name);
      if (typeof member !== "function") return member;
      const call = member.bind(target) as (...args: unknown[]) => Promise<unknown>;
      return name === "put" || name === "putWrites" ? (...args: unknown[]) => watch(() => call(...args)) : call;
    },
  });
  originals.set(watched, saver);

  const barrier = BaseCallbackHandler.fromMethods({
    async handleChainStart(_chain, _inputs, _runId, _parentRunId, tags) {
      if (!(tags as string[] | undefined)?.some((tag) => tag.startsWith("graph:step:"))) return;
      do {
        await Promise.all(writes);
        // LangGraph issues a put only some microtasks after the one before it has ended.
        await sleep(0);
      } while (writes.size > 0);
      throwIfFailed();
    },
  });
  Object.assign(barrier, { awaitHandlers: true, raiseError: true });
  const configurable = { ...config.configurable, ...saverKey(watched) };
  return drive(withHandler(graph, { ...config, configurable }, barrier)).finally(throwIfFailed);
}
