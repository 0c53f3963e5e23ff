import { Fragment, type ReactNode, useState } from "react";
import type { Recovery } from "../../agent/state.js";
import type { Outgoing } from "../state/outbox.js";
import type { Report } from "../state/thread-actions.js";
import type { Chat } from "../state/use-chat.js";
import type { Mail } from "../state/use-outbox.js";
import { Icon } from "./icon.js";
import { callsOf, Message } from "./message.js";
import { RunStatus } from "./run-status.js";

/** How many messages are shown at first, and how many more at each click. */
const PAGE = 100;

interface Props {
  chat: Chat;
  mail: Mail;
  report: Report;
  onWithdraw: (message: Outgoing) => void;
}

function RecoveryNote({ wasReply }: Recovery): ReactNode {
  return (
    <p className="note">
      <Icon name="bolt" /> Recovered from a crash or reload.{" "}
      {wasReply ? "This reply was begun again, so its words may differ." : "The run went on from its last step."}
    </p>
  );
}

function Messages({ chat, report }: Pick<Props, "chat" | "report">): ReactNode {
  const { messages, values, isBusy } = chat;
  const [count, setCount] = useState(PAGE);
  const first = Math.max(0, messages.length - count);
  return (
    <>
      {first > 0 && (
        <button type="button" className="earlier" onClick={() => setCount(count + PAGE)}>
          Show earlier messages
        </button>
      )}
      {messages.slice(first).map((message, offset) => {
        const index = first + offset;
        const asked = messages.findLastIndex(({ type }, at) => at <= index && type === "human");
        const rewrite = (text = messages[asked]?.text ?? ""): Promise<void> =>
          new Promise((done) => report(() => chat.rewrite(asked, text).finally(done)));
        const isStreaming =
          chat.isLoading && index === messages.length - 1 && message.type === "ai" && callsOf(message).length === 0;
        // A reminder is no reply to the question before it.
        const isRewritable = asked >= 0 && !Object(message.response_metadata).isReminder;
        return (
          // An imported thread may repeat an id.
          <Fragment key={`${index} ${message.id}`}>
            <Message {...{ message, isStreaming }} busy={isBusy} onRewrite={isRewritable ? rewrite : undefined} />
            {values.recovery && values.recovery.afterId === message.id && <RecoveryNote {...values.recovery} />}
          </Fragment>
        );
      })}
    </>
  );
}

export function Transcript({ chat, mail, report, onWithdraw }: Props): ReactNode {
  const sending = mail.waiting.find(({ messageId }) => messageId === mail.sendingId);
  const waiting = mail.waiting.filter((message) => message !== sending);
  return (
    <div className="transcript" role="log" aria-busy={chat.isBusy}>
      <Messages chat={chat} report={report} />
      {sending && (
        <div className="message user sending">
          <p className="text">{sending.text}</p>
        </div>
      )}
      <RunStatus chat={chat} report={report} />
      {waiting.map((message) => (
        <div key={message.messageId} className="message user waiting">
          <p className="text">{message.text}</p>
          <div className="actions">
            Waits for its turn
            <button type="button" onClick={() => onWithdraw(message)}>
              Withdraw
            </button>
          </div>
        </div>
      ))}
    </div>
  );
}
