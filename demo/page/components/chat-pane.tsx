import { type ReactNode, useRef } from "react";
import type { Conversation, ConversationState } from "../state/conversation.js";
import { useEdits } from "../state/edits.js";
import { chatAt, type Place } from "../state/places.js";
import type { Outcome } from "../state/thread-actions.js";
import { useQuery } from "../state/use-query.js";
import { Composer } from "./composer.js";
import { Icon } from "./icon.js";
import { Problems } from "./run-status.js";
import { Scroller } from "./scroller.js";
import { Transcript } from "./transcript.js";
import { Suggestions, Welcome } from "./welcome.js";

const CRASHED: Record<Place, string> = {
  browser: "Crashing this tab…",
  "durable-object": "The Durable Object was killed. A new one takes over.",
  d1: "The Worker was cut off. A run goes on in a few seconds, when its lease has run out.",
};

interface Props {
  conversation: Conversation;
  state: ConversationState;
  report: (action: Promise<Outcome | undefined>) => void;
}

export function ChatPane({ conversation, state, report }: Props): ReactNode {
  const { place, threadId } = conversation.address;
  const { view, outgoing, unreadable } = state;
  const model = useQuery(async () => (await chatAt(place)).model(), [useEdits(), unreadable]).data;
  const scroller = useRef<Scroller>(null);
  const isNew = view?.state === "empty" && outgoing.length === 0;

  const send = (text: string): void => {
    conversation.send(text);
    scroller.current?.jumpTo("end");
  };
  const stop = async (): Promise<undefined> => {
    await (await chatAt(place)).stop(threadId);
  };
  const crash = async (): Promise<Outcome> => {
    await (await chatAt(place)).crash();
    return { notice: CRASHED[place] };
  };

  return (
    <main className="chat">
      <div className="bar">
        <p className="grow clipped muted">
          {model !== undefined && <span className="badge">{model ?? "Scripted model"}</span>}
          {model === null && <span className="aside">Canned replies, real agent</span>}
        </p>
        {view?.state === "running" && (
          <button type="button" onClick={() => report(stop())}>
            <Icon name="stop" /> Stop
          </button>
        )}
        <button type="button" className="danger" title="Kill whatever runs the agent" onClick={() => report(crash())}>
          <Icon name="bolt" /> Crash
        </button>
      </div>
      <Scroller
        ref={scroller}
        earlier={view?.earlier ?? 0}
        later={view?.later ?? 0}
        onShowFrom={(index) => conversation.showFrom(index)}
      >
        {isNew && !unreadable ? <Welcome onPick={send} /> : <Transcript conversation={conversation} state={state} />}
      </Scroller>
      <div className="footer">
        {/* They otherwise follow the last message, which is now out of view. */}
        {view && view.later > 0 && <Problems conversation={conversation} state={state} />}
        {view && !isNew && <Suggestions onPick={send} />}
        <Composer name={conversation.name} onSend={send} />
      </div>
    </main>
  );
}
