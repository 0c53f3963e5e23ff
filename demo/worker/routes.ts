import { type Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { toRefusal } from "../chat/errors.js";
import type { ChatService } from "../chat/service.js";
import { streamEvents } from "./events.js";
import { bodyOf, COMMAND, PRUNE, PRUNE_PREVIEW, parse, RENAME, STOP, threadOf, VIEW } from "./requests.js";

/** A watch ends by itself and the page asks again: a dropped connection may go unnoticed, and D1 counts each poll. */
const WATCH_MS = 8000;
/** So does a reader of a run, which would otherwise wait for ever on a crashed run that nobody recovers. */
const JOIN_MS = 60_000;

const STATUS = { invalid: 400, missing: 404, busy: 409, stopped: 409, unreachable: 503, failed: 500 } as const;

export function respondToError(error: Error, c: Context): Response {
  if (error instanceof HTTPException) {
    return c.json({ reason: "invalid", message: error.message || "The request was refused." }, error.status);
  }
  const { reason, message } = toRefusal(error);
  if (reason === "failed") console.error(error);
  return c.json({ reason, message }, STATUS[reason]);
}

/** A `Chat` over HTTP. The Durable Object and the Worker each pass in their own. */
export const routes = new Hono<{ Bindings: { chat: ChatService } }>()
  .basePath("/api/:place")
  .all("/agent/*", (c) => c.env.chat.server.fetch(c.req.raw))
  .get("/inspector", (c) => c.env.chat.inspect(c.req.raw))
  .get("/model", async (c) => c.json(await c.env.chat.model()))
  .post("/crash", async (c) => {
    await c.env.chat.crash();
    return c.body(null, 204);
  })
  .post("/import", async (c) => c.json(await c.env.chat.import(await c.req.blob()), 201))
  .get("/threads", async (c) => c.json(await c.env.chat.threads()))
  .get("/threads/:id", async (c) => c.json(await c.env.chat.view(threadOf(c), parse(VIEW, c.req.query()).from)))
  .patch("/threads/:id", async (c) => {
    await c.env.chat.rename(threadOf(c), (await bodyOf(c, RENAME)).title);
    return c.body(null, 204);
  })
  .delete("/threads/:id", async (c) => {
    await c.env.chat.delete(threadOf(c));
    return c.body(null, 204);
  })
  .get("/threads/:id/changes", (c) => {
    const id = threadOf(c);
    return streamEvents(c, (send, gone) =>
      c.env.chat.watch(id, () => send({ type: "change" }), AbortSignal.any([gone, AbortSignal.timeout(WATCH_MS)])),
    );
  })
  .post("/threads/:id/runs", async (c) => {
    const [id, command] = [threadOf(c), await bodyOf(c, COMMAND)];
    return streamEvents(c, (send, gone) => c.env.chat.run(id, command, send, gone));
  })
  .get("/threads/:id/run", (c) => {
    const id = threadOf(c);
    return streamEvents(c, (send, gone) =>
      c.env.chat.join(id, send, AbortSignal.any([gone, AbortSignal.timeout(JOIN_MS)])),
    );
  })
  .post("/threads/:id/stop", async (c) => {
    await c.env.chat.stop(threadOf(c), parse(STOP, c.req.query()).keepReply);
    return c.body(null, 204);
  })
  .post("/threads/:id/copy", async (c) => c.json(await c.env.chat.copy(threadOf(c)), 201))
  .get("/threads/:id/prune", async (c) =>
    c.json(await c.env.chat.previewPrune(threadOf(c), parse(PRUNE_PREVIEW, c.req.query()).keepLast)),
  )
  .post("/threads/:id/prune", async (c) =>
    c.json(await c.env.chat.prune(threadOf(c), (await bodyOf(c, PRUNE)).keepLast)),
  )
  .get("/threads/:id/export", async (c) => {
    const headers = { "Content-Type": "application/octet-stream", "Content-Disposition": "attachment" };
    return new Response(await c.env.chat.export(threadOf(c)), { headers });
  })
  .notFound((c) => c.json({ reason: "missing", message: "There is no such route." }, 404))
  .onError(respondToError);
