import { type ReactNode, useRef, useState } from "react";
import type { ThreadSummary } from "../../chat/api.js";
import type { Conversation, ConversationState } from "../state/conversation.js";
import { useEdits } from "../state/edits.js";
import { chatAt, type Place } from "../state/places.js";
import type { Outgoing } from "../state/outbox.js";
import type { Outcome, Report } from "../state/thread-actions.js";
import { setUnsent, unsentOf } from "../state/unsent.js";
import { useQuery } from "../state/use-query.js";
import { Composer } from "./composer.js";
import { ConflictNote } from "./conflict-note.js";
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

/** A second tap on a suggestion within this time is a slip. */
const DOUBLE_TAP_MS = 500;

interface Props {
  conversation: Conversation;
  state: ConversationState;
  threads: readonly ThreadSummary[] | undefined;
  report: Report;
}

export function ChatPane({ conversation, state, threads, report }: Props): ReactNode {
  const { address } = conversation;
  const { place } = address;
  const { view, outgoing, unreadable, deleted } = state;
  const [text, setText] = useState(() => unsentOf(address));
  const pickedAt = useRef(-Infinity);
  const model = useQuery(async () => (await chatAt(place)).model(), [useEdits(), unreadable]).data;
  const scroller = useRef<Scroller>(null);
  const isNew = view?.state === "empty" && outgoing.length === 0;

  const type = (next: string): void => {
    setText(next);
    setUnsent(address, next);
  };
  const send = (message: string): void => {
    conversation.send(message);
    scroller.current?.jumpTo("end");
  };
  const pick = (prompt: string): void => {
    if (performance.now() - pickedAt.current < DOUBLE_TAP_MS) return;
    pickedAt.current = performance.now();
    send(prompt);
  };
  /** The words go back into the message box, so that none are lost. */
  const withdraw = (message: Outgoing): void => {
    type(text ? `${message.text}\n${text}` : message.text);
    conversation.withdraw(message.messageId);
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
          <button type="button" onClick={() => report(() => conversation.stop())}>
            <Icon name="stop" /> Stop
          </button>
        )}
        <button type="button" className="danger" title="Kill whatever runs the agent" onClick={() => report(crash)}>
          <Icon name="bolt" /> Crash
        </button>
      </div>
      <ConflictNote address={address} threads={threads ?? []} />
      <Scroller
        ref={scroller}
        earlier={view?.earlier ?? 0}
        later={view?.later ?? 0}
        onShowFrom={(index) => conversation.showFrom(index)}
      >
        {isNew && !unreadable ? (
          <Welcome onPick={pick} />
        ) : (
          <Transcript {...{ conversation, state }} onWithdraw={withdraw} />
        )}
      </Scroller>
      <div className="footer">
        {/* Here they are in view wherever the conversation is scrolled to. */}
        <Problems conversation={conversation} state={state} />
        {deleted && isNew && (
          <p className="note">This thread was deleted or moved elsewhere. A message starts a new one.</p>
        )}
        {view && !isNew && <Suggestions onPick={pick} />}
        <Composer text={text} onChange={type} onSend={send} />
      </div>
    </main>
  );
}
