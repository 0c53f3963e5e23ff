import { useStream } from "@langchain/react";
import type { HITLRequest } from "langchain";
import { keepLive } from "langgraph-checkpoint-edge/client";
import { type MouseEvent, type SubmitEvent, useRef, useState } from "react";
import { connection } from "./connection.js";

const useLiveStream = keepLive(useStream);

export function Chat(props: { threadId: string | null; onThreadId: (id: string) => void }) {
  const unsent = useRef("");
  const onCreated = () => void (unsent.current = "");
  const chat = useLiveStream({ assistantId: "agent", optimistic: false, onCreated, ...props, ...connection });
  const [text, setText] = useState("");
  const content = text.trim();
  // A stored thread that has failed to load only looks empty.
  const [wasStored] = useState(props.threadId !== null);
  const isNew = chat.messages.length === 0 && !(wasStored && chat.error);
  const send = (event: SubmitEvent) => {
    event.preventDefault();
    setText("");
    unsent.current = content;
    const metadata = isNew ? { title: content.slice(0, 60) } : undefined;
    const onError = () => setText((typed) => `${unsent.current} ${typed}`.trim());
    void chat.submit({ messages: [{ type: "human", content }] }, { metadata, onError });
  };
  const request = chat.interrupt?.value as HITLRequest | undefined;
  const decide = (type: string) => (click: MouseEvent) => {
    // The second half of a double click could land on the next request. A refusal shows as `chat.error`.
    if (click.detail < 2) chat.respond({ decisions: [{ type }] }, { interruptId: chat.interrupt?.id }).catch(() => {});
  };
  const isBusy = chat.isLoading || chat.isThreadLoading;
  const shown = chat.messages.filter(({ type, text }) => type !== "tool" && text);
  return (
    <main>
      <div role="log" aria-label="Conversation" aria-busy={isBusy} tabIndex={0} className="scrolls">
        <div>
          {shown.map(({ id, type, text }) => (
            <p key={id} className={type}>
              {text}
            </p>
          ))}
          {request && !isBusy && (
            <section aria-label="Approval">
              <p>{request.actionRequests[0].description}</p>
              <button onClick={decide("approve")}>Approve</button> <button onClick={decide("reject")}>Reject</button>
            </section>
          )}
        </div>
      </div>
      {chat.error instanceof Error && <p role="alert">{chat.error.message}</p>}
      <form onSubmit={send}>
        <input
          aria-label="Message"
          placeholder="Message"
          value={text}
          onChange={({ target }) => setText(target.value)}
          autoFocus
        />
        <button disabled={isBusy || !content}>Send</button>
        <button type="button" disabled={!chat.isLoading} onClick={() => void chat.stop()}>
          Stop
        </button>
      </form>
    </main>
  );
}
