import { Fragment, type ReactNode } from "react";
import type { ThreadView } from "../../chat/api.js";
import { type Conversation, type ConversationState, isBusy } from "../state/conversation.js";
import { useArmed } from "./confirm.js";
import { Icon } from "./icon.js";

const HALTED: Partial<Record<ThreadView["state"], string>> = {
  stopped: "The run was stopped.",
  paused: "The run is not finished.",
  failed: "The run failed:",
};

function Task({ title, total, done }: NonNullable<ThreadView["task"]>): ReactNode {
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
  fields: [string, string][];
  busy: boolean;
  onAnswer: (approved: boolean) => void;
}

function Approval({ fields, busy, onAnswer }: ApprovalProps): ReactNode {
  const disabled = !useArmed() || busy;
  return (
    <div className="card approval" role="group" aria-label="Approval">
      <strong>The agent waits for your approval</strong>
      <dl>
        {fields.map(([name, value], index) => (
          <Fragment key={index}>
            <dt>{name}</dt>
            <dd>{value}</dd>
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

interface Props {
  conversation: Conversation;
  state: ConversationState;
}

export function Problems({ conversation, state }: Props): ReactNode {
  const { failure, unreadable } = state;
  return (
    <>
      {failure && (
        <div className="card row problem" role="alert">
          <p className="grow">{failure}</p>
          <button type="button" onClick={() => conversation.carryOn()}>
            {state.outgoing.length > 0 ? "Try again" : "OK"}
          </button>
        </div>
      )}
      {unreadable && (
        <p className="card problem" role="alert">
          {unreadable}
        </p>
      )}
    </>
  );
}

/** What follows the last message: progress, a question, or why nothing is happening. */
export function RunStatus({ conversation, state }: Props): ReactNode {
  const { view, rejoined, unreadable } = state;
  const halted = view && !isBusy(state) && HALTED[view.state];
  const onServer = conversation.address.place !== "browser";
  return (
    <>
      {view?.task && <Task {...view.task} />}
      {view?.questions.map(({ id, fields }) => (
        <Approval
          key={id}
          fields={fields}
          busy={isBusy(state)}
          onAnswer={(approved) => void conversation.run({ type: "answer", questionId: id, approved })}
        />
      ))}
      {rejoined && onServer && <p className="note">The run went on at the server while this page was away.</p>}
      {(isBusy(state) || (!view && !unreadable)) && <p className="working muted">{view ? "Working…" : "Opening…"}</p>}
      {halted && (
        <div className={view.error ? "card row problem" : "card row"}>
          <p className="grow">
            {halted} {view.error}
          </p>
          <button type="button" onClick={() => void conversation.run({ type: "resume" })}>
            Resume
          </button>
        </div>
      )}
    </>
  );
}
