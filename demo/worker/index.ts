import { Hono } from "hono";
import { except } from "hono/combine";
import { csrf } from "hono/csrf";
import { secureHeaders } from "hono/secure-headers";
import { forward } from "langgraph-checkpoint-edge/cloudflare";
import { Refusal } from "../chat/refusal.js";
import { d1Chat } from "./d1.js";
import type { Env } from "./env.js";
import { relay } from "./events.js";
import { limitSize } from "./requests.js";
import { respondToError, routes } from "./routes.js";
import { syncRoutes, toHub } from "./sync.js";
import { KEY_HEADER, visitorOf, welcome } from "./visitor.js";

export { ChatObject } from "./durable-object.js";
export { SyncObject } from "./sync-object.js";

export default new Hono<{ Bindings: Env }>()
  .use(secureHeaders({ contentSecurityPolicy: { defaultSrc: ["'none'"] } }))
  // Another site cannot make a browser send this header, and a client outside a browser sends no Origin.
  .use(except((c) => c.req.header(KEY_HEADER) !== undefined, csrf()))
  // The hub has limits of its own.
  .use(except("/api/hub/sync", limitSize))
  .use(async (c, next) => {
    await next();
    c.header("Cache-Control", "no-store");
  })
  .post("/api/visitor", (c) => {
    welcome(c);
    return c.body(null, 204);
  })
  .route("/api/sync", syncRoutes)
  .all("/api/hub/sync", toHub)
  .all("/api/d1/*", async (c) => {
    const waitUntil = (work: Promise<unknown>): void => c.executionCtx.waitUntil(work);
    const chat = await d1Chat(c.env, await visitorOf(c), c.req.path.endsWith("/runs"), waitUntil);
    return routes.fetch(c.req.raw, { chat }, c.executionCtx);
  })
  .all("/api/durable-object/*", async (c) => {
    const visitor = await visitorOf(c);
    const send = (): Promise<Response> => forward(c.env.CHATS.getByName(visitor), c.req.raw);
    try {
      return relay(await send());
    } catch {
      // An object that crashes answers nothing. A read can be put to its successor.
      if (c.req.path.endsWith("/crash")) return c.body(null, 204);
      if (c.req.method === "GET") return relay(await send());
      throw new Refusal("unreachable", "The Durable Object did not answer. Try again.");
    }
  })
  .notFound((c) => c.json({ reason: "missing", message: "There is no such route." }, 404))
  .onError(respondToError);
