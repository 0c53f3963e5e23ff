import { type ReactNode, useEffect, useRef, useState } from "react";
import type { Address } from "../state/address.js";
import type { Backend } from "../state/backends.js";
import { fetchAsVisitor } from "../state/http.js";
import { navigate } from "../state/navigation.js";
import { messageOf } from "../state/refusals.js";
import type { Chat } from "../state/use-chat.js";

export function TimelinePane({
  address,
  backend,
  chat,
}: {
  address: Address;
  backend: Backend;
  chat: Chat;
}): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const [pickedId, setPickedId] = useState<string>();
  const [error, setError] = useState<string>();
  const { threadId } = address;

  useEffect(() => {
    const shown = import("langgraph-checkpoint-edge/inspector")
      .then(
        ({ inspect }) =>
          box.current &&
          inspect(backend.inspected, box.current, {
            threadId,
            fetch: (url) => fetchAsVisitor(url, {}),
            // A run cannot start from within a subgraph.
            onSelect: (config) =>
              setPickedId(config?.configurable.checkpoint_ns ? undefined : config?.configurable.checkpoint_id),
          }),
      )
      .catch((failure: unknown) => setError(messageOf(failure)));
    return () => void shown.then((remove) => remove?.());
  }, [backend, threadId]);

  const branch = (checkpointId: string): void => {
    void chat.continueFrom(checkpointId);
    navigate({ pane: "Chat" });
  };

  return (
    <aside className="timeline" aria-label="Timeline">
      {error && <p className="error hint">{error}</p>}
      <div ref={box} />
      {pickedId !== undefined && (
        <button type="button" disabled={chat.isBusy} onClick={() => branch(pickedId)}>
          Continue from here
        </button>
      )}
    </aside>
  );
}
