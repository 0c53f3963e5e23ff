import { type ReactNode, useEffect, useRef, useState } from "react";
import { messageOf } from "../format.js";
import { type Conversation, type ConversationState, isBusy } from "../state/conversation.js";
import { navigate } from "../state/navigation.js";

export function TimelinePane({
  conversation,
  state,
}: {
  conversation: Conversation;
  state: ConversationState;
}): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const [pickedId, setPickedId] = useState<string>();
  const [error, setError] = useState<string>();

  useEffect(() => {
    // The inspector loads on demand, as LangGraph does.
    const shown = import("../state/inspector.js")
      .then(({ inspectThread }) => box.current && inspectThread(conversation.address, box.current, setPickedId))
      .catch((failure: unknown) => setError(messageOf(failure)));
    return () => void shown.then((remove) => remove?.());
  }, [conversation]);

  const branch = (checkpointId: string): void => {
    void conversation.run({ type: "branch", checkpointId });
    navigate({ pane: "Chat" });
  };

  return (
    <aside className="timeline" aria-label="Timeline">
      {error && <p className="error hint">{error}</p>}
      <div ref={box} />
      {pickedId !== undefined && (
        <button
          type="button"
          disabled={isBusy(state) || pickedId === state.view?.checkpointId}
          onClick={() => branch(pickedId)}
        >
          Continue from here
        </button>
      )}
    </aside>
  );
}
