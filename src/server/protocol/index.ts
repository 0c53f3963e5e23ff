import { isSupportedChannel, matchesSubscription } from "@langchain/langgraph/stream";
import { z } from "zod/v4";
import { asKnownEvent } from "../../pregel/index.js";
import type { ServerContext } from "../context.js";
import { readBody } from "../http/body.js";
import { eventStream, type Frame } from "../http/sse.js";
import type { AddRoute } from "../router.js";
import { answerCommand } from "./commands.js";
import type { WireEvent } from "./event.js";
import { threadEvents } from "./follow.js";

// Protocol v2, which `useStream` of @langchain/react and `client.threads.stream` speak. @langchain/protocol defines it.

const filterSchema = z.strictObject({
  channels: z.array(z.string().refine(isSupportedChannel, "There is no such channel")).min(1).max(100),
  namespaces: z.array(z.array(z.string())).max(1000).optional(),
  depth: z.int().min(0).optional(),
  since: z.int().min(0).optional(),
});

export function protocolRoutes(route: AddRoute, server: ServerContext): void {
  route("POST /threads/:thread/commands", "asks", ({ req, requester }) =>
    answerCommand(server, requester, req.param("thread"), req.raw),
  );

  route("POST /threads/:thread/stream/events", "thread.read", async ({ req, audience }) => {
    const threadId = req.param("thread");
    const filter = await readBody(req.raw, filterSchema, server.settings);
    const earlier = await server.engine.runs(threadId);
    // An event without `seq` tells how the thread is now, which no `since` covers.
    const isWanted = (event: WireEvent): boolean =>
      matchesSubscription(
        asKnownEvent({ ...event, seq: event.seq ?? Infinity } as WireEvent) as never,
        filter as never,
      );
    async function* frames(signal: AbortSignal): AsyncGenerator<Frame[]> {
      for await (const events of threadEvents(server, audience, threadId, earlier, signal)) {
        const wanted = events.filter(isWanted);
        if (wanted.length > 0) yield wanted.map((data) => ({ id: data.event_id, event: data.method, data }));
      }
    }
    return eventStream(req.raw, frames, { onError: server.settings.onError, json: audience.json });
  });
}
