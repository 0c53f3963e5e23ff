import type { ReactNode } from "react";
import type { ThreadSummary } from "../../chat/api.js";
import type { Address } from "../state/address.js";
import { navigate } from "../state/navigation.js";

/** Shown on both threads of a sync conflict, until one of them is deleted. */
export function ConflictNote({ address, threads }: { address: Address; threads: readonly ThreadSummary[] }): ReactNode {
  const own = threads.find(({ id }) => id === address.threadId);
  const other = own && threads.find(({ id, conflictOf }) => id === own.conflictOf || conflictOf === own.id);
  if (!other) return null;
  return (
    <div className="note conflict">
      <p className="grow">This chat went on in two places before they could sync. Both versions are kept.</p>
      <button type="button" onClick={() => navigate({ address: { ...address, threadId: other.id } })}>
        Open the other
      </button>
    </div>
  );
}
