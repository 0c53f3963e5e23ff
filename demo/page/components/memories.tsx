import type { ReactNode } from "react";
import { MEMORIES } from "../../agent/memories.js";
import type { Backend } from "../state/backends.js";
import { useEdits } from "../state/edits.js";
import type { Report } from "../state/thread-actions.js";
import { useQuery } from "../state/use-query.js";
import { Icon } from "./icon.js";

/** What the agent knows in every thread of this place, and with sync, on every device. */
export function Memories({ backend: { client }, report }: { backend: Backend; report: Report }): ReactNode {
  const items = useQuery(() => client.store.searchItems(MEMORIES, { limit: 1000 }), [client, useEdits()]).data?.items;
  if (!items?.length) return null;
  return (
    <section className="memories" aria-label="Memory">
      <h2 className="muted hint">Memory</h2>
      <ul>
        {items.map(({ key }) => (
          <li key={key}>
            <span className="grow hint">{key}</span>
            <button
              type="button"
              className="quiet"
              aria-label={`Forget: ${key}`}
              onClick={() => report(() => client.store.deleteItem(MEMORIES, key))}
            >
              <Icon name="close" />
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
