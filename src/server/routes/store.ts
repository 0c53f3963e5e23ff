import { type BaseStore, InvalidNamespaceError, type SearchItem } from "@langchain/langgraph-checkpoint";
import { z } from "zod/v4";
import { EdgeStore } from "../../langgraph/store/store.js";
import type { Audience } from "../audience/audience.js";
import type { ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { badRequest, HttpError, notSupported } from "../http/errors.js";
import { present } from "../http/guard.js";
import { count, fields, MAX_PAGE, unsupported } from "../http/schema.js";
import type { AddRoute } from "../router.js";

const labels = z.array(z.string());
const offset = count(0, Number.MAX_SAFE_INTEGER, 0);
const address = z.strictObject({ namespace: labels, key: z.string() });
const get = z.strictObject({ namespace: z.string(), key: z.string(), refresh_ttl: unsupported() });
const put = address.extend({
  value: fields,
  index: z.union([z.literal(false), labels]).nullish(),
  ttl: z.number().positive().nullish(),
});
const search = z.strictObject({
  namespace_prefix: labels,
  filter: fields.nullish(),
  query: z.string().nullish(),
  limit: count(1, MAX_PAGE, 10),
  offset,
  refresh_ttl: unsupported(),
});
const listing = z.strictObject({
  prefix: labels.nullish(),
  suffix: labels.nullish(),
  max_depth: z.int().min(1).nullish(),
  limit: count(1, MAX_PAGE, 100),
  offset,
});

function itemJson({ namespace, key, value, createdAt, updatedAt, score }: SearchItem): object {
  return { namespace, key, value, created_at: createdAt, updated_at: updatedAt, score };
}

export function storeRoutes(route: AddRoute, { store, settings }: ServerContext): void {
  /** Resolves to JSON, or to no content if the work has no result. */
  const respond = async (audience: Audience, work: (store: BaseStore) => Promise<unknown>): Promise<Response> => {
    if (!store) throw new HttpError(404, "unsupported", "This server has no store. Compile its graphs with one.");
    const result = await work(store).catch((error: unknown) => {
      throw error instanceof InvalidNamespaceError ? badRequest(error.message) : error;
    });
    return result === undefined ? new Response(null, { status: 204 }) : audience.response(result);
  };

  route("GET /store/items", "asks", ({ req, requester, audience }) =>
    respond(audience, async (store) => {
      const { namespace, key } = readQuery(req, get);
      await requester.require("store.read", { namespace: namespace.split(".") });
      const item = await store.get(namespace.split("."), key);
      return item && itemJson(item);
    }),
  );

  route("PUT /store/items", "asks", ({ req, requester, audience }) =>
    respond(audience, async (store) => {
      const { namespace, key, value, index, ttl } = await readBody(req.raw, put, settings);
      await requester.require("store.write", { namespace });
      if (store instanceof EdgeStore) return store.put(namespace, key, value, index ?? undefined, { ttl });
      if (ttl != null) throw notSupported('the option "ttl" without an EdgeStore');
      return store.put(namespace, key, value, index ?? undefined);
    }),
  );

  route("DELETE /store/items", "asks", ({ req, requester, audience }) =>
    respond(audience, async (store) => {
      const { namespace, key } = await readBody(req.raw, address, settings);
      await requester.require("store.write", { namespace });
      await store.delete(namespace, key);
    }),
  );

  route("POST /store/items/search", "asks", ({ req, requester, audience }) =>
    respond(audience, async (store) => {
      const { namespace_prefix, filter, query, limit, offset } = await readBody(req.raw, search, settings);
      await requester.require("store.read", { namespace: namespace_prefix });
      return { items: (await store.search(namespace_prefix, present({ filter, query, limit, offset }))).map(itemJson) };
    }),
  );

  route("POST /store/namespaces", "asks", ({ req, requester, audience }) =>
    respond(audience, async (store) => {
      const { max_depth, ...rest } = await readBody(req.raw, listing, settings);
      // A "*" matches any label, so only the labels before it narrow what is listed.
      const prefix = [...(rest.prefix ?? []), "*"];
      await requester.require("store.read", { namespace: prefix.slice(0, prefix.indexOf("*")) });
      return { namespaces: await store.listNamespaces(present({ ...rest, maxDepth: max_depth })) };
    }),
  );
}
