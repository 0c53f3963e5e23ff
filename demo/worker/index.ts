import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { except } from "hono/combine";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { forward } from "langgraph-checkpoint-edge/cloudflare";
import { LIMITS } from "../api/limits.js";
import { respondToError } from "../api/routes.js";
import { answerOnD1, tickD1 } from "./d1.js";
import type { Env } from "./env.js";
import { syncRoutes, toHub } from "./sync.js";
import { KEY_HEADER, visitorOf, welcome } from "./visitor.js";

export { ChatObject } from "./durable-object.js";
export { SyncObject } from "./sync-object.js";

function limitTo(maxSize: number): MiddlewareHandler {
  const onError = (): never => {
    throw new HTTPException(413, { message: `The request is larger than ${maxSize / 2 ** 20} MiB.` });
  };
  return bodyLimit({ maxSize, onError });
}

const app = new Hono<{ Bindings: Env }>()
  .use(secureHeaders({ contentSecurityPolicy: { defaultSrc: ["'none'"] } }))
  // Another site cannot make a browser send this header, and a client outside a browser sends no Origin.
  .use(except((c) => c.req.header(KEY_HEADER) !== undefined, csrf()))
  // The agent's server and the hub have limits of their own.
  .use("/api/:place/import", limitTo(LIMITS.importBytes))
  .use("/api/sync/*", limitTo(LIMITS.jsonBytes))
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
  .all("/api/d1/*", async (c) => answerOnD1(c.req.raw, c.env, c.executionCtx, await visitorOf(c)))
  .all("/api/durable-object/*", async (c) => {
    const object = c.env.CHATS.getByName(await visitorOf(c));
    try {
      const response = await forward(object, c.req.raw);
      return new Response(response.body, response);
    } catch {
      // An object that crashes answers nothing.
      if (c.req.path.endsWith("/crash")) return c.body(null, 204);
      throw new HTTPException(503, { message: "The Durable Object did not answer. Try again." });
    }
  })
  .notFound((c) => c.json({ message: "There is no such route." }, 404))
  .onError(respondToError);

export default { fetch: app.fetch, scheduled: (_, env, ctx) => tickD1(env, ctx) } satisfies ExportedHandler<Env>;
