import type { KeyRange } from "../backend/backend.js";
import { decodeKey, encodeKey, prefixRange } from "../backend/keys.js";
import { scopedPrefix } from "../backend/scoped.js";
import { invalidArgument } from "../base/errors.js";
import { PREFIX } from "./keyspace.js";
import { PAGE_ROWS, pagesOf } from "./paging.js";
import type { RecordStore } from "./record-store.js";

/** The records of one kind in every scope. In their keys, the second part is the scope. */
export function inAllScopes(prefix: string): KeyRange {
  return prefixRange(encodeKey(scopedPrefix(prefix)));
}

/** Only a saver without a scope may look across scopes. `what` names the caller in the error. */
export function requireUnscoped({ backend }: RecordStore, what: string): void {
  if (backend.scope !== undefined) throw invalidArgument(`${what} covers all scopes. Use a saver without a scope.`);
}

/** A scope has a format record from its first write until it is cleared, so those records are the list of scopes. */
export async function* listScopes(
  records: RecordStore,
  after: string | undefined,
  limit: number,
): AsyncGenerator<string> {
  requireUnscoped(records, "listScopes");
  const all = inAllScopes(PREFIX.format);
  const start = after === undefined ? all.start : prefixRange(all.start + encodeKey(after)).end;
  if (limit === 0) return;
  for await (const page of pagesOf(records, { ...all, start }, { limit: Math.min(limit, PAGE_ROWS) })) {
    for (const { key } of page) {
      yield decodeKey(key)[1] as string;
      if (--limit === 0) return;
    }
  }
}
