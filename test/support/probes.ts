// Savers over a real backend that is watched, narrowed or held up.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { allRows, textOf, wrapBackend } from "./backends.js";

export const SMALL_LIMITS = { valueBytes: 4096, batchBytes: 16_384, batchRows: 16 };

export function sizeOfRows(rows): number {
  return rows.reduce((sum, { key, value }) => sum + key.length + value.length, 0);
}

/** The rows as text, which compares far faster than their bytes. */
export async function rowsOf(store): Promise<string[]> {
  return (await allRows(store.backend())).map((row) => `${row.key}=${textOf(row)}`);
}

/** A saver that counts its calls, and whose backend refuses a commit beyond `limits`. */
export function meteredSaver(backend, { limits = backend.limits, ...options } = {}) {
  const meter = { reads: 0, commits: 0, rowsRead: 0, compartments: new Set() };
  const metered = wrapBackend(backend, {
    limits,
    async read(request) {
      meter.reads++;
      const result = await backend.read(request);
      const found = [...request.keys.filter((_, i) => result.values[i]), ...result.scans.flat().map(({ key }) => key)];
      meter.rowsRead += found.length;
      for (const key of found) meter.compartments.add(key[0]);
      return result;
    },
    async commit(commit) {
      meter.commits++;
      const { puts, deletes, deleteRanges } = commit;
      if (puts.length + deletes.length + deleteRanges.length > limits.batchRows) throw new Error("too many rows");
      if (sizeOfRows(puts) > limits.batchBytes) throw new Error("too many bytes");
      if (puts.some(({ value }) => value.length > limits.valueBytes)) throw new Error("too large a value");
      return backend.commit(commit);
    },
  });
  return { saver: new EdgeSaver(metered, options), meter };
}

/** A saver whose commits go through `around(commit, send)`. An error with `kind` set is sorted as that. */
export function interceptedSaver(store, around, { limits, ...options } = {}) {
  const backend = store.backend();
  const intercepted = wrapBackend(backend, {
    limits: limits ?? backend.limits,
    commit: async (commit) => around(commit, () => backend.commit(commit)),
    classify: (error) => error.kind ?? "permanent",
  });
  return new EdgeSaver(intercepted, options);
}

export function fault(kind: "passing" | "full" | "permanent"): Error {
  return Object.assign(new Error(`a ${kind} fault`), { kind });
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
