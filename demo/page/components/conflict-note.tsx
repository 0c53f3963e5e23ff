import type { ReactNode } from "react";
import type { Address } from "../state/address.js";
import { navigate } from "../state/navigation.js";
import { type ThreadSummary, versionsOf } from "../state/use-threads.js";

/** Shown on each version of a chat that sync has kept, until only one is left. */
export function ConflictNote({ address, threads }: { address: Address; threads: readonly ThreadSummary[] }): ReactNode {
  const versions = versionsOf(address.threadId, threads);
  if (versions.length < 2) return null;
  return (
    <div className="note conflict">
      <p className="grow">This chat went on in several places before they could sync. Every version is kept.</p>
      {versions.map(({ id }, index) => (
        <button
          key={id}
          type="button"
          disabled={id === address.threadId}
          onClick={() => navigate({ address: { ...address, threadId: id } })}
        >
          Version {index + 1}
        </button>
      ))}
    </div>
  );
}
