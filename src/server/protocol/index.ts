import type { ServerContext } from "../context.js";
import { followResponse } from "../following.js";
import { readBody } from "../http/body.js";
import type { Frame } from "../http/sse.js";
import type { AddRoute } from "../router.js";
import { isAtWork } from "../runs.js";
import { answerCommand } from "./commands.js";
import { filterSchema, isWanted } from "./filter.js";
import { threadEvents } from "./follow.js";

// Protocol v2, which `useStream` of @langchain/react and `client.threads.stream` speak. @langchain/protocol defines it.

export function protocolRoutes(route: AddRoute, server: ServerContext): void {
  route("POST /threads/:thread/commands", "asks", ({ req, requester }) =>
    answerCommand(server, requester, req.param("thread"), req.raw),
  );

  route("POST /threads/:thread/stream/events", "thread.read", async (call) => {
    const { req, audience, relay } = call;
    const threadId = req.param("thread");
    const own = relay?.filters ? [] : [await readBody(req.raw, filterSchema, server.settings)];
    const earlier = await server.engine.runs(threadId);
    // A later read could skip a run that begins after the client has been told that its stream is open.
    const { head } = server.core.threads.cache.of(threadId);
    // The SDK replaces its main stream whenever a subscription is added, and keeps the one for lifecycles.
    const rank = own[0]?.channels.every((channel) => channel === "lifecycle" || channel === "input")
      ? "first"
      : "second";
    async function* frames(signal: AbortSignal, onIdle: () => void): AsyncGenerator<Frame[]> {
      for await (const events of threadEvents(server, audience, threadId, earlier, { signal, onIdle, rank, head })) {
        const wanted = events.filter((event) => isWanted(event, relay?.filters?.() ?? own));
        if (wanted.length > 0) yield wanted.map((data) => ({ id: data.event_id, event: data.method, data }));
      }
    }
    return followResponse(server, call, { frames, isBusy: isAtWork(earlier) });
  });
}
