import { invalidArgument } from "../../base/errors.js";
import type { Connection } from "../../link/connection.js";
import { type Client, type Controller, controllerOf, mountOf } from "./controller.js";
import { listening, openIdle } from "./listening.js";
import { followOutcomes } from "./outcomes.js";
import { recoverFromOutages } from "./recovery.js";
import { stopAnyRun } from "./stopping.js";
import { threadTraffic } from "./traffic.js";

const known = /* @__PURE__ */ new WeakSet<Controller>();

/**
 * Wraps the `useStream` of @langchain/react or @langchain/svelte. The hook then shows what other tabs and devices do, stops
 * a run that it has not started, and comes back after an outage.
 *
 * @example
 * const useLiveStream = keepLive(useStream);
 * const chat = useLiveStream({ assistantId: "agent", threadId, ...connection });
 */
export function keepLive<Hook extends (options: never) => object>(useStream: Hook): Hook {
  if (typeof useStream !== "function") throw invalidArgument("keepLive takes the function useStream itself.");
  function useLiveStream(options: Connection & { readonly messagesKey?: string }): object {
    const { apiUrl, fetch: send, callerOptions, messagesKey = "messages" } = options;
    if (!apiUrl || !send || !callerOptions?.fetch || "client" in options)
      throw invalidArgument("Spread connect(url) or server.connection into the hook's options, and give it no client.");
    const listener = listening(callerOptions);
    let mounted = Promise.resolve();
    let endWait = async (): Promise<void> => {};
    const sendOnceMounted: Connection["fetch"] = async (input, init) => (await mounted, send(input, init));
    const { fetch, answered } = threadTraffic(sendOnceMounted, listener.readings, messagesKey, () => void endWait());
    const chat = useStream({ ...options, fetch, callerOptions: listener.callerOptions } as never);
    // React calls this on each render. A controller keeps the `fetch` of the call that has made it.
    const controller = controllerOf(chat);
    if (known.has(controller)) return chat;
    known.add(controller);
    mounted = mountOf(chat, controller);
    const { client } = chat as { client: Client };
    openIdle(controller);
    endWait = followOutcomes(controller, client, messagesKey);
    stopAnyRun(controller, client, answered);
    recoverFromOutages(controller, (signal) => send(`${apiUrl}/ok`, { signal }));
    return chat;
  }
  return useLiveStream as never;
}
