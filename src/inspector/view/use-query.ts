import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../base/errors.js";
import type { Reader } from "../api.js";
import { RevisionContext, useEnvironment } from "./environment.js";

export interface Query<T> {
  readonly data?: T | undefined;
  readonly error?: string | undefined;
}

/** A read is repeated only after this many times as long as it took, so a slow one cannot take over the page. */
const REST = 3;

/**
 * Reads at once when `key` changes, and keeps the result up to date: within a thread when that changes, and elsewhere
 * at each pulse. The last result stays up meanwhile, so nothing flickers.
 */
export function useQuery<T>(key: unknown, read: (reader: Reader, signal: AbortSignal) => Promise<T>): Query<T> {
  const { reader, pulse } = useEnvironment();
  const revision = useContext(RevisionContext);
  const [query, setQuery] = useState<Query<T>>({});
  const latest = useRef({ revision, refresh: () => {} });
  latest.current.revision = revision;

  useEffect(() => {
    const controller = new AbortController();
    let [restsUntil, shown] = [0, ""];
    let readAt: string | undefined;
    const load = async (): Promise<void> => {
      const startedAt = performance.now();
      restsUntil = Infinity;
      readAt = latest.current.revision;
      const result: Query<T> = await read(reader, controller.signal).then(
        (data) => ({ data }),
        (error: unknown) => ({ error: messageOf(error) }),
      );
      restsUntil = performance.now() + REST * (performance.now() - startedAt);
      if (result.error) readAt = undefined;
      const json = JSON.stringify(result);
      if (controller.signal.aborted || json === shown) return;
      const isFirst = shown === "";
      shown = json;
      pulse.noteActivity();
      setQuery(({ data }) => (isFirst ? result : { data, ...result }));
    };
    const refresh = (): void => {
      const isStale = readAt === undefined || readAt !== latest.current.revision;
      if (isStale && performance.now() >= restsUntil) void load();
    };
    latest.current.refresh = refresh;
    pulse.listeners.add(refresh);
    void load();
    return () => {
      controller.abort();
      pulse.listeners.delete(refresh);
    };
  }, [JSON.stringify(key)]);
  useEffect(() => {
    if (revision !== undefined) latest.current.refresh();
  }, [revision]);
  return query;
}
