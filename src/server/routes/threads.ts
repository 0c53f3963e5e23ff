import { uuidv7 } from "uuidv7";
import { z } from "zod/v4";
import { retryIfStale } from "../../base/conflict.js";
import { requireId } from "../../base/arguments.js";
import { hasCode } from "../../base/errors.js";
import type { Node } from "../../codec/data.js";
import type { Audience } from "../audience/audience.js";
import { requireThread, type ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { pageResponse } from "../http/json.js";
import { fields, pathId, unsupported } from "../http/schema.js";
import type { AddRoute } from "../router.js";
import { createWithSupersteps, superstepsSchema } from "./supersteps.js";
import { countThreads, searchThreads, threadFilter, threadSearch } from "./thread-search.js";
import { detailJson, summaryJson } from "./thread-view.js";

const noOptions = z.strictObject({});
const patch = z.strictObject({ metadata: fields.nullish(), ttl: unsupported() });
const create = patch.extend({
  thread_id: pathId.nullish(),
  if_exists: z.enum(["raise", "do_nothing"]).nullish(),
  supersteps: superstepsSchema.nullish(),
});

export function threadRoutes(route: AddRoute, server: ServerContext): void {
  const { saver, core, settings } = server;
  const respond = async (audience: Audience, threadId: string): Promise<Response> => {
    const summary = summaryJson(await requireThread(server, threadId));
    return audience.response({
      ...summary,
      ...(await retryIfStale(async () => detailJson(await server.engine.view(threadId), audience))),
    });
  };
  const write = (threadId: string, metadata: object | null | undefined, only: "new" | "existing"): Promise<void> =>
    core.threads.updateMetadata(
      requireId(threadId, "thread_id"),
      core.values.capture(metadata ?? {}, "metadata") as Node,
      only,
    );

  route("POST /threads", "asks", async ({ req, requester, audience }) => {
    const { thread_id, metadata, if_exists, supersteps } = await readBody(req.raw, create, settings);
    const threadId = thread_id || uuidv7();
    await requester.require("thread.create", { threadId });
    if (supersteps?.length) await requester.require("state.update", { threadId });
    try {
      if (supersteps?.length) await createWithSupersteps(server, audience, threadId, metadata ?? {}, supersteps);
      else await write(threadId, metadata, "new");
    } catch (error) {
      if (if_exists !== "do_nothing" || !hasCode(error, "thread_exists")) throw error;
      await requester.require("thread.read", { threadId });
      return respond(audience, threadId);
    }
    if (supersteps?.length) return respond(audience, threadId);
    const summary = summaryJson(await requireThread(server, threadId));
    return audience.response({ ...summary, status: "idle", values: {}, interrupts: {} });
  });

  route("POST /threads/search", "thread.list", async ({ req, audience }) =>
    pageResponse(
      searchThreads(server, audience, await readBody(req.raw, threadSearch, settings)),
      audience.sender().json,
    ),
  );

  route("POST /threads/count", "thread.list", async ({ req, audience }) => {
    const filter = await readBody(req.raw, threadFilter, settings);
    return audience.response(await countThreads(server, audience, filter));
  });

  route("GET /threads/:thread", "thread.read", ({ req, audience }) => {
    readQuery(req, noOptions);
    return respond(audience, req.param("thread"));
  });

  route("PATCH /threads/:thread", "thread.update", async ({ req, requester, audience }) => {
    const threadId = req.param("thread");
    await write(threadId, (await readBody(req.raw, patch, settings)).metadata, "existing");
    const isShown = req.header("prefer") !== "return=minimal" && (await requester.may("thread.read", { threadId }));
    return isShown ? respond(audience, threadId) : new Response(null, { status: 204 });
  });

  route("DELETE /threads/:thread", "thread.delete", async ({ req }) => {
    await server.engine.deleteThread((await requireThread(server, req.param("thread"))).threadId);
    return new Response(null, { status: 204 });
  });

  route("POST /threads/:thread/copy", "thread.read", async ({ req, requester, audience }) => {
    const threadId = uuidv7();
    await requester.require("thread.create", { threadId });
    await saver.copyThread(req.param("thread"), threadId);
    return respond(audience, threadId);
  });
}
