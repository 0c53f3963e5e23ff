import { z } from "zod/v4";
import { retryIfStale } from "../../base/conflict.js";
import { requireId } from "../../base/arguments.js";
import { CheckpointError } from "../../base/errors.js";
import type { ThreadInfo } from "../../langgraph/options.js";
import { PAGE_BYTES } from "../../storage/paging.js";
import { batchReads } from "../../storage/read-batcher.js";
import type { ThreadEntry } from "../../threads/index.js";
import type { Audience } from "../audience/audience.js";
import { type ServerContext, type StoredThread, storedThreadOf } from "../context.js";
import { notSupported } from "../http/errors.js";
import { selected } from "../http/json.js";
import { count, fields, MAX_PAGE, unsupported } from "../http/schema.js";
import { detailJson, summaryJson, type ThreadDetails, unreadableJson } from "./thread-view.js";

/** How many threads' states share their round trips. */
const BATCH = 25;
/** The most that the estimated sizes of those states add up to, since they also share each reply. */
const BATCH_BYTES = PAGE_BYTES / 2;
/** About the size of a message. */
const BLOB_BYTES = 1024;
/** The threads whose heads and metadata fill one read. */
const PAGE_IDS = 256;
/** How many states a filter on `status` or `values` may read. Neither has an index. */
const MAX_STATES = 1000;
const TIMES = ["created_at", "updated_at", "state_updated_at"] as const;
const DETAILS = ["status", "values", "interrupts"] as const;

export const threadFilter = z.strictObject({
  metadata: fields.nullish(),
  values: fields.nullish(),
  status: z.enum(["idle", "busy", "interrupted", "error"]).nullish(),
});

export const threadSearch = threadFilter.extend({
  ids: z.array(z.string().min(1)).max(MAX_PAGE).nullish(),
  limit: count(1, MAX_PAGE, 10),
  offset: count(0, Number.MAX_SAFE_INTEGER, 0),
  sort_by: z.enum(["thread_id", "status", ...TIMES]).nullish(),
  sort_order: z.enum(["asc", "desc"]).nullish(),
  select: z.array(z.enum(["thread_id", "metadata", "config", "context", ...TIMES, ...DETAILS])).nullish(),
  extract: unsupported({}),
});

type Search = z.infer<typeof threadSearch>;

async function withIds(server: ServerContext, ids: readonly string[]): Promise<StoredThread[]> {
  const { records, threads } = server.core;
  const read = async (id: string) => threads.getThread(requireId(id, "threadId"));
  const unique = [...new Set(ids)];
  const found: (ThreadEntry | undefined)[] = [];
  for (let start = 0; start < unique.length; start += PAGE_IDS) {
    found.push(...(await batchReads(records, () => Promise.all(unique.slice(start, start + PAGE_IDS).map(read)))));
  }
  return found.flatMap((entry) => (entry ? storedThreadOf(server, entry) : []));
}

/** The first `wanted` threads that have the ids and the metadata, in order. It reads no checkpoints. */
async function candidates(server: ServerContext, query: Search, wanted: number): Promise<StoredThread[]> {
  const by = query.sort_by ?? "created_at";
  if (by === "status") throw notSupported('"sort_by": "status"');
  const keyOf = ({ threadId, createdAt, updatedAt }: ThreadInfo): string | number =>
    by === "thread_id" ? threadId : (by === "created_at" ? createdAt : updatedAt).getTime();
  const direction = query.sort_order === "asc" ? 1 : -1;
  // Ids break ties, so that pages fit together.
  const isBefore = (a: ThreadInfo, b: ThreadInfo): boolean =>
    keyOf(a) === keyOf(b) ? a.threadId < b.threadId : keyOf(a) < keyOf(b);
  const sorted = (threads: StoredThread[]): StoredThread[] =>
    threads.sort((a, b) => (isBefore(a, b) ? -direction : direction)).slice(0, wanted);
  const matches = server.core.values.matcher(query.metadata ?? {});
  if (query.ids?.length) return sorted((await withIds(server, query.ids)).filter(({ metadata }) => matches(metadata)));

  // Threads come last used first, and none was created after its last use. So a page of the newest can end early.
  const isNewestFirst = direction === -1 && by !== "thread_id";
  let best: StoredThread[] = [];
  for await (const entry of server.core.threads.listThreads(undefined)) {
    const thread = storedThreadOf(server, entry);
    if (!matches(thread.metadata)) continue;
    const last = best[wanted - 1];
    if (last && isNewestFirst && thread.updatedAt.getTime() < (keyOf(last) as number)) break;
    if (best.push(thread) >= wanted) best = sorted(best);
  }
  return sorted(best);
}

/** Groups threads whose states are small enough to read together. */
function* batchesBySize(threads: readonly StoredThread[]): Generator<StoredThread[]> {
  let batch: StoredThread[] = [];
  let bytes = 0;
  for (const thread of threads) {
    const { largestValue, next } = thread.head.blobs;
    // A DeltaChannel has no large value: its state is spread over the thread's blobs.
    const size = Math.max(largestValue, next * BLOB_BYTES);
    if (batch.length === BATCH || (batch.length > 0 && bytes + size > BATCH_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(thread);
    bytes += size;
  }
  yield batch;
}

async function* withDetails(
  server: ServerContext,
  audience: Audience,
  threads: readonly StoredThread[],
  onFailure?: (error: unknown) => ThreadDetails,
) {
  const read = ({ threadId, head }: StoredThread) =>
    retryIfStale(async () => detailJson(await server.engine.view(threadId, head), audience)).catch(onFailure);
  const load = async (info: StoredThread) => ({ ...summaryJson(info), ...(await read(info)) });
  for (const batch of batchesBySize(threads)) {
    yield* await batchReads(server.core.records, () => Promise.all(batch.map(load)));
  }
}

async function* filteredByState(server: ServerContext, audience: Audience, query: Search): AsyncGenerator<object> {
  const matches = server.core.values.matcher(query.values ?? {});
  const threads = await candidates(server, query, MAX_STATES + 1);
  let found = 0;
  for await (const thread of withDetails(server, audience, threads.slice(0, MAX_STATES))) {
    if (thread.status !== (query.status ?? thread.status) || !matches(JSON.parse(await audience.json(thread.values))))
      continue;
    if (++found > query.offset) yield thread;
    if (found === query.offset + query.limit) return;
  }
  if (threads.length <= MAX_STATES) return;
  const message = `A filter on status or values reads at most ${MAX_STATES} threads. Filter by metadata too.`;
  throw new CheckpointError("limit_exceeded", message);
}

/** Without a filter on their states, it keeps none of the threads. */
export async function countThreads(
  server: ServerContext,
  audience: Audience,
  filter: z.infer<typeof threadFilter>,
): Promise<number> {
  const threads = filtersByState(filter)
    ? filteredByState(server, audience, { ...filter, offset: 0, limit: Infinity })
    : server.saver.listThreads({ filter: filter.metadata ?? undefined });
  let total = 0;
  for await (const _ of threads) total++;
  return total;
}

function filtersByState({ status, values }: z.infer<typeof threadFilter>): boolean {
  return Boolean(status) || Object.keys(values ?? {}).length > 0;
}

/** One page of threads. States are read only to filter by them, or for a page that selects them. */
export async function* searchThreads(server: ServerContext, audience: Audience, query: Search): AsyncGenerator<object> {
  const { select, offset, limit } = query;
  const page = async (): Promise<AsyncIterable<object> | object[]> => {
    if (filtersByState(query)) return filteredByState(server, audience, query);
    const threads = (await candidates(server, query, offset + limit)).slice(offset);
    const needsState = !select?.length || DETAILS.some((field) => select.includes(field));
    if (!needsState) return threads.map(summaryJson);
    // One unreadable thread must not hide the others. A filter fails instead, as it cannot tell whether that one matches.
    return withDetails(server, audience, threads, (error) => unreadableJson(error, server.settings.onError));
  };
  for await (const thread of await page()) yield selected(thread, select);
}
