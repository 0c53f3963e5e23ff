import { Fragment, type ReactNode } from "react";
import type { Recovery, ThreadView } from "../../chat/api.js";
import { type Conversation, type ConversationState, isBusy, unstoredDraft } from "../state/conversation.js";
import type { Outgoing } from "../state/outbox.js";
import { Icon } from "./icon.js";
import { Markdown } from "./markdown.js";
import { Message } from "./message.js";
import { RunStatus } from "./run-status.js";

interface Props {
  conversation: Conversation;
  state: ConversationState;
  onWithdraw: (message: Outgoing) => void;
}

function RecoveryNote({ step }: Recovery): ReactNode {
  return (
    <p className="note">
      <Icon name="bolt" /> Recovered from a crash or reload: the run went on from{" "}
      {step < 0 ? "its start" : `step ${step}`}.
    </p>
  );
}

interface MessagesProps {
  conversation: Conversation;
  view: ThreadView;
  busy: boolean;
}

function Messages({ conversation, view, busy }: MessagesProps): ReactNode {
  const { messages, earlier, recovery } = view;
  let question: string | undefined;
  return (
    <>
      {recovery?.messages === 0 && earlier === 0 && <RecoveryNote {...recovery} />}
      {messages.map((message, index) => {
        if (message.role === "user") question = message.id;
        const messageId = question;
        const rewrite = messageId
          ? (text?: string) => conversation.run({ type: "rewrite", messageId, text })
          : undefined;
        return (
          // An imported thread may repeat an id.
          <Fragment key={`${earlier + index} ${message.id}`}>
            <Message message={message} busy={busy} onRewrite={rewrite} />
            {recovery?.messages === earlier + index + 1 && recovery.lastMessageId === message.id && (
              <RecoveryNote {...recovery} />
            )}
          </Fragment>
        );
      })}
    </>
  );
}

/** What follows the stored messages: the one on its way, the reply as it streams, and those that wait. */
function Unstored({ conversation, state, onWithdraw }: Props): ReactNode {
  const { view, command } = state;
  const outgoing = state.outgoing.filter(({ messageId }) => !view?.messages.some(({ id }) => id === messageId));
  const sending = outgoing.find(({ messageId }) => command?.type === "send" && command.messageId === messageId);
  const waiting = outgoing.filter((message) => message !== sending);
  const draft = unstoredDraft(state);

  return (
    <>
      {draft && (
        <div className="message assistant streaming">
          <Markdown text={draft} />
        </div>
      )}
      {sending && (
        <div className="message user sending">
          <p className="text">{sending.text}</p>
        </div>
      )}
      <RunStatus conversation={conversation} state={state} />
      {waiting.map(({ messageId, text }) => (
        <div key={messageId} className="message user waiting">
          <p className="text">{text}</p>
          <div className="actions">
            Waits for its turn
            <button type="button" onClick={() => onWithdraw({ messageId, text })}>
              Withdraw
            </button>
          </div>
        </div>
      ))}
    </>
  );
}

export function Transcript({ conversation, state, onWithdraw }: Props): ReactNode {
  const { view } = state;
  const busy = isBusy(state);
  return (
    <div className="transcript" role="log" aria-busy={busy}>
      {view && <Messages conversation={conversation} view={view} busy={busy} />}
      {!view?.later && <Unstored conversation={conversation} state={state} onWithdraw={onWithdraw} />}
    </div>
  );
}
