import type { ServerContext } from "./context.js";
import { eventStream, type Frame } from "./http/sse.js";
import type { RouteCall } from "./router.js";

/** What the response needs of a source that follows a thread. It calls `onIdle` whenever it has nothing more to tell. */
export interface Following {
  readonly isBusy: boolean;
  readonly frames: (signal: AbortSignal, onIdle: () => void) => AsyncIterable<readonly Frame[]>;
  readonly headers?: Record<string, string>;
}

/** The response to a request that follows a thread, from one run to the next. */
export function followResponse(
  { settings, core }: ServerContext,
  { req, audience, relay }: RouteCall<never>,
  source: Following,
): Response {
  const { json, known } = audience.sender();
  // Nothing changes while an object hibernates, so the client has all that a resumed stream would begin with.
  let isRepeating = relay?.isResumed === true && !source.isBusy;
  const onIdle = (): void => {
    isRepeating = false;
    relay?.onReady(known());
  };
  if (!isRepeating) onIdle();
  async function* frames(signal: AbortSignal): AsyncGenerator<readonly Frame[]> {
    for await (const each of source.frames(signal, onIdle)) if (!isRepeating) yield each;
  }
  return eventStream(req.raw, frames, {
    headers: source.headers,
    onError: settings.onError,
    json,
    isRelayed: relay !== undefined,
    check: async () => core.threads.backend.shared.confirm?.(),
  });
}
