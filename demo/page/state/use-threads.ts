import { useSyncExternalStore } from "react";
import type { ThreadSummary } from "../../chat/api.js";
import { outbox } from "./outbox.js";
import { chatAt, type Place } from "./places.js";
import { useQuery } from "./use-query.js";

export interface ThreadsOfPlace {
  /** Absent until they are loaded. */
  readonly threads: readonly ThreadSummary[] | undefined;
  /** The threads that exist only as messages in the outbox. */
  readonly unsent: readonly Pick<ThreadSummary, "id" | "title">[];
  readonly error: string | undefined;
}

export function useThreads(place: Place, revision: string): ThreadsOfPlace {
  const sent = useSyncExternalStore(outbox.subscribe, outbox.getRevision);
  const load = async () => ({ place, threads: await (await chatAt(place)).threads() });
  const { data, error } = useQuery(load, [place, revision, sent]);
  const threads = data?.place === place ? data.threads : undefined;
  const unsent = outbox
    .addresses()
    .filter((address) => address.place === place && !threads?.some(({ id }) => id === address.threadId))
    .map((address) => ({ id: address.threadId, title: outbox.of(address)[0]?.text ?? "" }));
  return { threads, unsent, error };
}
