import { uuidv7 } from "uuidv7";
import { z } from "zod/v4";
import { retryIfStale } from "../../base/conflict.js";
import { requireId } from "../../base/arguments.js";
import { hasCode } from "../../base/errors.js";
import type { Node } from "../../codec/data.js";
import { requireThread, type ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { jsonResponse, pageResponse } from "../http/json.js";
import { fields, unsupported } from "../http/schema.js";
import type { AddRoute } from "../router.js";
import { countThreads, searchThreads, threadFilter, threadSearch } from "./thread-search.js";
import { detailJson, summaryJson } from "./thread-view.js";

const noOptions = z.strictObject({});
const patch = z.strictObject({ metadata: fields.nullish(), ttl: unsupported() });
/** A URL drops the segments "." and "..", and cannot hold half of a surrogate pair. */
const fitsPath = (id: string): boolean => !/^\.\.?$|\p{Surrogate}/u.test(id);
const create = patch.extend({
  thread_id: z.string().refine(fitsPath, "No URL can name this thread").nullish(),
  if_exists: z.enum(["raise", "do_nothing"]).nullish(),
  supersteps: unsupported([]),
});

export function threadRoutes(route: AddRoute, server: ServerContext): void {
  const { saver, core, settings } = server;
  const respond = async (threadId: string): Promise<Response> => {
    const summary = summaryJson(await requireThread(server, threadId));
    return jsonResponse({
      ...summary,
      ...(await retryIfStale(async () => detailJson(await server.engine.view(threadId)))),
    });
  };
  const write = (threadId: string, metadata: object | null | undefined, only: "new" | "existing"): Promise<void> =>
    core.threads.updateMetadata(
      requireId(threadId, "thread_id"),
      core.values.capture(metadata ?? {}, "metadata") as Node,
      only,
    );

  route("POST /threads", "asks", async ({ req, requester }) => {
    const { thread_id, metadata, if_exists } = await readBody(req.raw, create, settings);
    const threadId = thread_id || uuidv7();
    await requester.require("thread.create", { threadId });
    try {
      await write(threadId, metadata, "new");
    } catch (error) {
      if (if_exists !== "do_nothing" || !hasCode(error, "thread_exists")) throw error;
      await requester.require("thread.read", { threadId });
      return respond(threadId);
    }
    const summary = summaryJson(await requireThread(server, threadId));
    return jsonResponse({ ...summary, status: "idle", values: {}, interrupts: {} });
  });

  route("POST /threads/search", "thread.list", async ({ req }) =>
    pageResponse(searchThreads(server, await readBody(req.raw, threadSearch, settings))),
  );

  route("POST /threads/count", "thread.list", async ({ req }) => {
    const filter = await readBody(req.raw, threadFilter, settings);
    return jsonResponse(await countThreads(server, filter));
  });

  route("GET /threads/:thread", "thread.read", ({ req }) => {
    readQuery(req, noOptions);
    return respond(req.param("thread"));
  });

  route("PATCH /threads/:thread", "thread.update", async ({ req }) => {
    await write(req.param("thread"), (await readBody(req.raw, patch, settings)).metadata, "existing");
    return req.header("prefer") === "return=minimal"
      ? new Response(null, { status: 204 })
      : respond(req.param("thread"));
  });

  route("DELETE /threads/:thread", "thread.delete", async ({ req }) => {
    await saver.deleteThread((await requireThread(server, req.param("thread"))).threadId);
    return new Response(null, { status: 204 });
  });

  route("POST /threads/:thread/copy", "thread.read", async ({ req, requester }) => {
    const threadId = uuidv7();
    await requester.require("thread.create", { threadId });
    await saver.copyThread(req.param("thread"), threadId);
    return respond(threadId);
  });
}
