import { compareKeys } from "../../backend/keys.js";
import { hasCode } from "../../base/errors.js";
import { fieldOf } from "../../codec/data.js";
import { leftOf, noteOf } from "../../runs/index.js";
import type { ThreadEntry, ThreadStore } from "../../threads/index.js";
import { PAGE, type Page, type ThreadCursor, type ThreadRow } from "../api.js";
import { clip } from "../format.js";
import { stateOfRun } from "./runs.js";

/** The most threads that one search looks at before it answers, which keeps it within a request's queries on D1. */
const SEARCHED = 1000;

async function rowOf(threads: ThreadStore, { threadId, head, metadata }: ThreadEntry): Promise<ThreadRow> {
  const title = fieldOf(metadata, "title");
  const { run } = noteOf(threadId, head);
  const state = run ? await stateOfRun(threads, threadId, head, run) : leftOf(threadId, head)?.state;
  return {
    threadId,
    // A crash changes nothing that is stored.
    revision: [head.incarnation, head.epoch, head.commits, state].join(" "),
    title: typeof title === "string" ? title : undefined,
    createdAt: head.activity.createdAt,
    updatedAt: head.activity.usedAt,
    checkpoints: head.history.count,
    run: state,
  };
}

export async function readThreadRow(threads: ThreadStore, threadId: string): Promise<ThreadRow | null> {
  try {
    const entry = await threads.getThread(threadId);
    return entry ? await rowOf(threads, entry) : null;
  } catch (error) {
    if (!hasCode(error, "damaged")) throw error;
    return { threadId, revision: "damaged", damage: error.message };
  }
}

async function* byUse(threads: ThreadStore, after: ThreadCursor | undefined): AsyncGenerator<ThreadRow> {
  const cursor = after && { threadId: after.threadId, usedAt: after.usedAt ?? 0 };
  for await (const entry of threads.listThreads(cursor)) yield await rowOf(threads, entry);
}

async function* byId(threads: ThreadStore, after: ThreadCursor | undefined): AsyncGenerator<ThreadRow> {
  for await (const threadId of threads.threadIds()) {
    const row = after && compareKeys(threadId, after.threadId) <= 0 ? null : await readThreadRow(threads, threadId);
    if (row) yield row;
  }
}

function folded(text: string): string {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

/** Whether a thread's title or id has each word of the search, whatever the case and the accents. */
function matcherOf(search: string): (row: ThreadRow) => boolean {
  const words = folded(search).split(/\s+/).filter(Boolean);
  return ({ title = "", threadId }) =>
    words.every((word) => folded(title).includes(word) || folded(threadId).startsWith(word));
}

/** All the threads that match, last used first. If damage hides that order, the rest follow by id. */
export async function* allThreads(threads: ThreadStore, search: string): AsyncGenerator<ThreadRow> {
  const matches = matcherOf(search);
  const seen = new Set<string>();
  try {
    for await (const row of byUse(threads, undefined)) {
      seen.add(row.threadId);
      if (matches(row)) yield row;
    }
  } catch (error) {
    if (!hasCode(error, "damaged")) throw error;
    for await (const row of byId(threads, undefined)) if (!seen.has(row.threadId) && matches(row)) yield row;
  }
}

/** A page of them. If damage hides their order, the list starts again by id. */
export async function readThreadRows(
  threads: ThreadStore,
  search: string,
  after: ThreadCursor | undefined,
): Promise<Page<ThreadRow, ThreadCursor>> {
  const matches = matcherOf(search);
  const pageOf = async (all: AsyncIterable<ThreadRow>, isByUse: boolean): Promise<Page<ThreadRow, ThreadCursor>> => {
    const rows: ThreadRow[] = [];
    let [seen, last] = [0, after];
    for await (const row of all) {
      if (rows.length === PAGE || seen++ === SEARCHED) return { rows, next: last };
      if (matches(row)) rows.push({ ...row, title: row.title && clip(row.title, 200) });
      last = { threadId: row.threadId, usedAt: isByUse ? row.updatedAt : undefined };
    }
    return { rows };
  };
  if (after && after.usedAt === undefined) return pageOf(byId(threads, after), false);
  return pageOf(byUse(threads, after), true).catch((error: unknown) => {
    if (!hasCode(error, "damaged")) throw error;
    return pageOf(byId(threads, undefined), false);
  });
}
