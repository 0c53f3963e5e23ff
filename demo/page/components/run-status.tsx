import { Fragment, type ReactNode, useState } from "react";
import type { Task } from "../../agent/state.js";
import { isOutage, messageOf, Refusal } from "../state/refusals.js";
import type { Report } from "../state/thread-actions.js";
import type { Chat } from "../state/use-chat.js";
import type { Mail } from "../state/use-outbox.js";
import { useArmed } from "./confirm.js";
import { Icon } from "./icon.js";
import { callsOf } from "./message.js";

/** A thread with a crashed run opens as if it had stopped, for up to about this long. */
const RECOVERY_MS = 2000;

function Progress({ title, total, done }: Task): ReactNode {
  return (
    <div className="card task">
      <div className="row">
        <strong className="grow">{title}</strong>
        <span className="muted">
          {done.length} of {total}
        </span>
      </div>
      <progress aria-label={title} value={done.length} max={total} />
      <ol>
        {done.map((line, index) => (
          <li key={index}>
            <Icon name="check" /> {line}
          </li>
        ))}
      </ol>
    </div>
  );
}

interface ApprovalProps {
  request: unknown;
  busy: boolean;
  onAnswer: (approved: boolean) => void;
}

function Approval({ request, busy, onAnswer }: ApprovalProps): ReactNode {
  const fields = Object.entries(request && typeof request === "object" ? request : { question: request });
  const disabled = !useArmed() || busy;
  return (
    <div className="card approval" role="group" aria-label="Approval">
      <strong>The agent waits for your approval</strong>
      <dl>
        {fields.map(([name, value], index) => (
          <Fragment key={index}>
            <dt>{name}</dt>
            <dd>{typeof value === "string" ? value : JSON.stringify(value)}</dd>
          </Fragment>
        ))}
      </dl>
      <div className="row">
        <button type="button" className="primary" disabled={disabled} onClick={() => onAnswer(true)}>
          Approve
        </button>
        <button type="button" disabled={disabled} onClick={() => onAnswer(false)}>
          Decline
        </button>
      </div>
    </div>
  );
}

/** The hook has one `error` for a request that did not get through, and for a run that has failed. */
function isOfRequest({ error, messages }: Chat): boolean {
  return error !== undefined && (error instanceof Refusal || isOutage(error) || messages.length === 0);
}

export function Problem({ chat, mail }: { chat: Chat; mail: Mail }): ReactNode {
  const [dismissed, setDismissed] = useState<unknown>();
  const error = mail.refusal ?? (isOfRequest(chat) ? chat.error : undefined);
  if (!error || error === dismissed) return null;
  return (
    <div className="card row problem" role="alert">
      <p className="grow">{messageOf(error)}</p>
      {!isOutage(error) && (
        <button type="button" onClick={() => (mail.retry(), setDismissed(error))}>
          {mail.refusal ? "Try again" : "OK"}
        </button>
      )}
    </div>
  );
}

/** What follows the last message: progress, a question, or why nothing is happening. */
export function RunStatus({ chat, report }: { chat: Chat; report: Report }): ReactNode {
  const { messages, values, interrupts, isBusy } = chat;
  const last = messages.at(-1);
  const hasFailed = chat.error !== undefined && !isOfRequest(chat);
  const lacksReply = last !== undefined && (last.type !== "ai" || callsOf(last).length > 0);
  const isSettled = useArmed(RECOVERY_MS);
  const isHalted = !isBusy && interrupts.length === 0 && (hasFailed || (lacksReply && isSettled));
  // A refusal shows as the hook's error.
  const answer = (approved: boolean, interruptId?: string): void =>
    void chat.respond(approved, { interruptId }).catch(() => {});
  return (
    <>
      {values.task && lacksReply && <Progress {...values.task} />}
      {interrupts.map(({ id, value }) => (
        <Approval key={id} request={value} busy={isBusy} onAnswer={(approved) => answer(approved, id)} />
      ))}
      {isBusy && <p className="working muted">{chat.isThreadLoading ? "Opening…" : "Working…"}</p>}
      {isHalted && (
        <div className={hasFailed ? "card row problem" : "card row"}>
          <p className="grow">
            {hasFailed ? `The run failed: ${messageOf(chat.error)}` : "The run stopped before it had a reply."}
          </p>
          <button type="button" onClick={() => report(chat.resume)}>
            Resume
          </button>
        </div>
      )}
    </>
  );
}
