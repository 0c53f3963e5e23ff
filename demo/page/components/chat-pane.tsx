import { type ReactNode, useRef, useState } from "react";
import type { Address } from "../state/address.js";
import type { Backend } from "../state/backends.js";
import { useEdits } from "../state/edits.js";
import { type Outgoing, outbox } from "../state/outbox.js";
import type { Place } from "../state/places.js";
import { savedEndpoint } from "../state/settings.js";
import type { Outcome, Report } from "../state/thread-actions.js";
import { setUnsent, unsentOf } from "../state/unsent.js";
import type { Chat } from "../state/use-chat.js";
import { useOutbox } from "../state/use-outbox.js";
import { useQuery } from "../state/use-query.js";
import type { ThreadSummary } from "../state/use-threads.js";
import { Composer } from "./composer.js";
import { ConflictNote } from "./conflict-note.js";
import { Icon } from "./icon.js";
import { Problem } from "./run-status.js";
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
  address: Address;
  backend: Backend;
  chat: Chat;
  threads: readonly ThreadSummary[];
  wasDeleted: boolean;
  report: Report;
}

export function ChatPane({ address, backend, chat, threads, wasDeleted, report }: Props): ReactNode {
  const mail = useOutbox(address, backend, chat);
  const [text, setText] = useState(() => unsentOf(address));
  const pickedAt = useRef(-Infinity);
  const scroller = useRef<HTMLDivElement>(null);
  useEdits();
  const { data: model, error: unreachable } = useQuery<string | null>(
    async () => (await backend.request("GET", "model")).json(),
    [savedEndpoint()?.model, chat.error, navigator.onLine],
  );
  const isNew = chat.messages.length + mail.waiting.length === 0 && !chat.isBusy && !chat.error;

  const type = (next: string): void => {
    setText(next);
    setUnsent(address, next);
  };
  const send = (message: string): void => {
    mail.send(message);
    // The box is laid out from the bottom up, so this is its end.
    scroller.current?.scrollTo({ top: 0 });
  };
  const pick = (prompt: string): void => {
    if (performance.now() - pickedAt.current < DOUBLE_TAP_MS) return;
    pickedAt.current = performance.now();
    send(prompt);
  };
  /** The words go back into the message box, so that none are lost. */
  const withdraw = (message: Outgoing): void => {
    type(text ? `${message.text}\n${text}` : message.text);
    outbox.remove(address, message.messageId);
  };
  const crash = async (): Promise<Outcome> => {
    await backend.request("POST", "crash");
    return { notice: CRASHED[address.place] };
  };

  return (
    <main className="chat">
      <div className="bar">
        <p className="grow clipped muted">
          {model !== undefined && <span className="badge">{model ?? "Scripted model"}</span>}
          {model === null && <span className="aside">Canned replies, real agent</span>}
        </p>
        {chat.isLoading && (
          <button type="button" onClick={() => void chat.stop()}>
            <Icon name="stop" /> Stop
          </button>
        )}
        <button type="button" className="danger" title="Kill whatever runs the agent" onClick={() => report(crash)}>
          <Icon name="bolt" /> Crash
        </button>
      </div>
      <ConflictNote address={address} threads={threads} />
      <div ref={scroller} className="scroller" role="region" aria-label="Conversation" tabIndex={0}>
        {isNew ? <Welcome onPick={pick} /> : <Transcript {...{ chat, mail, report }} onWithdraw={withdraw} />}
      </div>
      <div className="footer">
        {/* Here it is in view wherever the conversation is scrolled to. */}
        <Problem chat={chat} mail={mail} />
        {/* The hook tries for a long time before it gives up. */}
        {chat.isThreadLoading && unreachable && (
          <p className="card problem" role="alert">
            {unreachable}
          </p>
        )}
        {wasDeleted && isNew && (
          <p className="note">This thread was deleted or moved elsewhere. A message starts a new one.</p>
        )}
        {!isNew && <Suggestions onPick={pick} />}
        <Composer text={text} onChange={type} onSend={send} />
      </div>
    </main>
  );
}
