import { z } from "zod/v4";
import type { ServerContext } from "../context.js";
import { followResponse } from "../following.js";
import { readBody } from "../http/body.js";
import type { Frame } from "../http/sse.js";
import type { AddRoute } from "../router.js";

/** For a store that does not tell of changes. Each poll reads the whole list. */
const POLL_MS = 15_000;
/** A request with a quota of queries cannot poll for ever. Its client opens another stream. */
const METERED_MS = 60_000;

/** Yields at the start, and after each change to the list of threads. Where the store tells of those, it holds no timer. */
async function* changesOf({ core }: ServerContext, signal: AbortSignal, onIdle: () => void): AsyncGenerator<Frame[]> {
  let [hasChanged, isOver] = [false, signal.aborted];
  let wake = (): void => {};
  const stop = core.threads.watchThreads(() => ((hasChanged = true), wake()), POLL_MS);
  const timer = core.threads.backend.shared.quota && setTimeout(end, METERED_MS);
  function end(): void {
    isOver = true;
    stop();
    clearTimeout(timer as never);
    wake();
  }
  signal.addEventListener("abort", end);
  try {
    while (!isOver) {
      if (hasChanged) {
        hasChanged = false;
        yield [{ data: "changed" }];
        onIdle();
      } else await new Promise<void>((resolve) => (wake = resolve));
    }
  } finally {
    end();
  }
}

/** LangGraph's API has no such route. `subscribeThreads` of the client reads it. */
export function threadChangeRoutes(route: AddRoute, server: ServerContext): void {
  route("POST /threads/changes", "thread.list", async (call) => {
    await readBody(call.req.raw, z.strictObject({}), server.settings);
    return followResponse(server, call, {
      isBusy: false,
      frames: (signal, onIdle) => changesOf(server, signal, onIdle),
    });
  });
}
