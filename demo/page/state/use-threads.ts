import type { Client } from "@langchain/langgraph-sdk";
import { subscribeThreads } from "langgraph-checkpoint-edge/client";
import { useEffect } from "react";
import { LIMITS } from "../../api/limits.js";
import { THREAD_ID } from "./address.js";
import type { Backend } from "./backends.js";
import { noteEdit, useEdits } from "./edits.js";
import type { Place } from "./places.js";
import { type Query, useQuery } from "./use-query.js";

const PAGE = 1000;

export interface ThreadSummary {
  readonly id: string;
  readonly title: string;
  readonly updatedAt: number;
  /** If sync made this thread to keep one more version of a chat, the thread that it split from. */
  readonly conflictOf: unknown;
}

async function listThreads(client: Client, offset = 0): Promise<ThreadSummary[]> {
  const found = await client.threads.search({
    select: ["thread_id", "metadata", "updated_at"],
    sortBy: "updated_at",
    offset,
    limit: PAGE,
  });
  // Metadata may come from a file.
  const threads = found.map(({ thread_id, metadata, updated_at }) => ({
    id: thread_id,
    title: (typeof metadata?.title === "string" && metadata.title.trim().slice(0, LIMITS.title)) || "Untitled",
    updatedAt: Date.parse(updated_at),
    conflictOf: metadata?.conflictOf,
  }));
  const rest = found.length < PAGE ? [] : await listThreads(client, offset + PAGE);
  return [...threads.filter(({ id }) => THREAD_ID.test(id)), ...rest];
}

export function useThreads(place: Place, { client, connection }: Backend): Query<ThreadSummary[]> {
  // On D1 that would be a slow poll, and take one of the browser's few connections. Tabs tell each other instead.
  useEffect(() => (place === "d1" ? undefined : subscribeThreads(connection, noteEdit)), [place, connection]);
  return useQuery(() => listThreads(client), [client, useEdits()]);
}

/** All the versions that sync has kept of a thread's chat, itself included, with the original first. */
export function versionsOf(threadId: string, threads: readonly ThreadSummary[]): ThreadSummary[] {
  // A version can split again, and a Set's loop reaches what is added on the way.
  const family = new Set<unknown>([threadId]);
  for (const member of family) {
    for (const { id, conflictOf } of threads) {
      if (conflictOf && (id === member || conflictOf === member)) family.add(id).add(conflictOf);
    }
  }
  const order = ({ id, conflictOf }: ThreadSummary): string => (conflictOf ? id : "");
  return threads.filter(({ id }) => family.has(id)).sort((a, b) => order(a).localeCompare(order(b)));
}
