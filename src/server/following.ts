import { OutOfQueries } from "../engine/index.js";
import type { ServerContext } from "./context.js";
import { eventStream, type EventStreamOptions, type Frame } from "./http/sse.js";
import type { Relay, RouteCall } from "./router.js";

/** What the response needs of a source that follows a thread. It calls `onIdle` whenever it has nothing more to tell. */
export interface Following {
  readonly isBusy: boolean;
  readonly frames: (signal: AbortSignal, onIdle: () => void) => AsyncIterable<readonly Frame[]>;
  readonly headers?: Record<string, string>;
}

/** What a stream needs that has no end of its own. */
export function lastingOptions(
  { settings, core }: ServerContext,
  relay: Relay | undefined,
): Omit<EventStreamOptions, "json"> {
  const check = async (): Promise<void> => core.threads.backend.shared.confirm?.();
  return { onError: settings.onError, isRelayed: relay !== undefined, check };
}

/** The response to a request that follows a thread, from one run to the next. */
export function followResponse(
  server: ServerContext,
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
    try {
      for await (const each of source.frames(signal, onIdle)) if (!isRepeating) yield each;
    } catch (error) {
      // A client of protocol v2 opens a stream again when it ends. A stream with a Location is rejoined if it breaks off.
      if (!(error instanceof OutOfQueries) || source.headers?.Location) throw error;
    }
  }
  return eventStream(req.raw, frames, { ...lastingOptions(server, relay), headers: source.headers, json });
}
