import { ERROR, INTERRUPT } from "@langchain/langgraph-checkpoint";
import { compareKeys } from "../../backend/keys.js";
import { hasCode } from "../../base/errors.js";
import { fieldOf } from "../../codec/data.js";
import type { SaverCore } from "../../langgraph/core.js";
import { leftOf, noteOf } from "../../runs/index.js";
import { latestWrites, type ThreadEntry, type ThreadStore } from "../../threads/index.js";
import { PAGE, type Page, type ThreadCursor, type ThreadRow } from "../api.js";
import { stateOfRun } from "./runs.js";
import { unfinishedWrites } from "./tasks.js";

/** The most threads that one search looks at before it answers, which keeps it within a request's queries on D1. */
const SEARCHED = 1000;

interface Damaged {
  readonly threadId: string;
  readonly damage: string;
}

type Found = ThreadEntry | Damaged;

function textField(found: Found, name: string): string | undefined {
  const value = "damage" in found ? undefined : fieldOf(found.metadata, name);
  return typeof value === "string" ? value : undefined;
}

async function rowsOf({ threads, records }: SaverCore, all: readonly Found[]): Promise<ThreadRow[]> {
  const sound = all.filter((found) => "head" in found);
  const writes = await latestWrites(
    records,
    sound.map(({ head }) => head),
  );
  const rowOf = async (found: Found): Promise<ThreadRow> => {
    if ("damage" in found) return { ...found, revision: "damaged" };
    const { threadId, head } = found;
    const { run } = noteOf(threadId, head);
    const open = unfinishedWrites(writes[sound.indexOf(found)] ?? []).map(({ channel }) => channel);
    // A plain call leaves no record, but its writes show how it ended.
    const byWrites = open.includes(INTERRUPT) ? "interrupted" : open.includes(ERROR) ? "failed" : undefined;
    const state = run ? await stateOfRun(threads, threadId, head, run) : (leftOf(threadId, head)?.state ?? byWrites);
    return {
      threadId,
      // A crash changes nothing that is stored.
      revision: [head.incarnation, head.epoch, head.commits, state].join(" "),
      title: textField(found, "title"),
      conflictOf: textField(found, "conflictOf"),
      createdAt: head.activity.createdAt,
      updatedAt: head.activity.usedAt,
      checkpoints: head.history.count,
      run: state,
    };
  };
  return Promise.all(all.map(rowOf));
}

function findThread(threads: ThreadStore, threadId: string): Promise<Found | undefined> {
  return threads.getThread(threadId).catch((error: unknown) => {
    if (!hasCode(error, "damaged")) throw error;
    return { threadId, damage: error.message };
  });
}

export async function readThreadRow(core: SaverCore, threadId: string): Promise<ThreadRow | null> {
  const found = await findThread(core.threads, threadId);
  return found ? ((await rowsOf(core, [found]))[0] ?? null) : null;
}

async function* byId(threads: ThreadStore, after: string | undefined): AsyncGenerator<Found> {
  for await (const threadId of threads.threadIds()) {
    const found = (after === undefined || compareKeys(threadId, after) > 0) && (await findThread(threads, threadId));
    if (found) yield found;
  }
}

function folded(text: string): string {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

/** Whether each word of the search is in a thread's title or starts its id, whatever the case and the accents. */
function matcherOf(search: string): (found: Found) => boolean {
  const words = folded(search).split(/\s+/).filter(Boolean);
  return (found) => {
    const [title, id] = [folded(textField(found, "title") ?? ""), folded(found.threadId)];
    return words.every((word) => title.includes(word) || id.startsWith(word));
  };
}

/** A page of the threads that match, last used first. If damage hides that order, the list starts again by id. */
export async function readThreadRows(
  core: SaverCore,
  search: string,
  after: ThreadCursor | undefined,
): Promise<Page<ThreadRow, ThreadCursor>> {
  const { threads } = core;
  const matches = matcherOf(search);
  const pageOf = async (all: AsyncIterable<Found>, isByUse: boolean): Promise<Page<ThreadRow, ThreadCursor>> => {
    const matching: Found[] = [];
    let [seen, last] = [0, after];
    for await (const found of all) {
      if (matching.length === PAGE || seen++ === SEARCHED) return { rows: await rowsOf(core, matching), next: last };
      if (matches(found)) matching.push(found);
      last = { threadId: found.threadId, usedAt: isByUse && "head" in found ? found.head.activity.usedAt : undefined };
    }
    return { rows: await rowsOf(core, matching) };
  };
  if (after && after.usedAt === undefined) return pageOf(byId(threads, after.threadId), false);
  return pageOf(threads.listThreads(after && { ...after, usedAt: after.usedAt ?? 0 }), true).catch((error: unknown) => {
    if (!hasCode(error, "damaged")) throw error;
    return pageOf(byId(threads, undefined), false);
  });
}
