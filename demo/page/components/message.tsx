import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { type ReactNode, useState } from "react";
import { type Cut, CUTS } from "../../agent/replies.js";
import { isSendable, TooLong } from "./composer.js";
import { Markdown } from "./markdown.js";
import { submit, submitOnEnter } from "./submit.js";

const ROLES: Partial<Record<string, string>> = { human: "user", ai: "assistant" };

/** The library's stand-in for a reply that had no words, which says so itself. */
const NO_REPLY = "(This reply was stopped.)";

interface Props {
  message: BaseMessage;
  busy: boolean;
  isStreaming: boolean;
  /** Asks this turn's question again on a new branch, in other words if they are given. */
  onRewrite: ((text?: string) => Promise<void>) | undefined;
}

export function callsOf(message: BaseMessage | undefined): NonNullable<AIMessage["tool_calls"]> {
  return (message as AIMessage | undefined)?.tool_calls ?? [];
}

function cutOf({ response_metadata }: BaseMessage): string | undefined {
  const { stopped, cut } = response_metadata as { stopped?: boolean; cut?: Cut };
  return stopped ? CUTS.stopped : cut && CUTS[cut];
}

function ToolLine({ label, name, text }: { label: string; name: string; text: string }): ReactNode {
  return (
    <details className="tool">
      <summary className="clipped">
        {label} <strong>{name}</strong> <code>{text.slice(0, 200)}</code>
      </summary>
      <pre>{text}</pre>
    </details>
  );
}

function Editor(props: { text: string; busy: boolean; onDone: (text?: string) => void }): ReactNode {
  const { busy, onDone } = props;
  const [text, setText] = useState(props.text);
  return (
    <form className="editor stack" onSubmit={submit(() => !busy && isSendable(text) && onDone(text.trim()))}>
      <textarea
        aria-label="New wording"
        value={text}
        autoFocus
        onChange={({ target }) => setText(target.value)}
        onKeyDown={(event) => (event.key === "Escape" ? onDone() : submitOnEnter(event))}
      />
      <TooLong text={text} />
      <div className="row">
        <small className="grow muted">The old branch stays in the timeline.</small>
        <button type="button" onClick={() => onDone()}>
          Cancel
        </button>
        <button type="submit" className="primary" disabled={busy}>
          Fork here
        </button>
      </div>
    </form>
  );
}

export function Message({ message, busy, isStreaming, onRewrite }: Props): ReactNode {
  const { type, name = "", text } = message;
  const [role, calls, cut] = [ROLES[type] ?? "other", callsOf(message), cutOf(message)];
  const [editing, setEditing] = useState<"now" | "before">();
  const [wording, setWording] = useState<string>();
  if (type === "tool") return <ToolLine label="Result of" name={name} text={text} />;
  if (editing === "now") {
    const done = async (edited?: string): Promise<void> => {
      setEditing("before");
      setWording(edited);
      if (!edited) return;
      await onRewrite?.(edited);
      // A fork puts another message in this one's place. If this one is still here, the edit was refused.
      setEditing("now");
    };
    return <Editor text={wording ?? text} busy={busy} onDone={(edited) => void done(edited)} />;
  }
  return (
    <>
      {text && (
        <div className={`message ${role}${isStreaming ? " streaming" : ""}`}>
          {role === "assistant" ? <Markdown text={text} /> : <p className="text">{text}</p>}
          {cut && text !== NO_REPLY && <p className="note cut">{cut}</p>}
          {onRewrite && calls.length === 0 && !isStreaming && (
            <div className="actions">
              {role === "user" ? (
                <button
                  type="button"
                  disabled={busy}
                  autoFocus={editing === "before"}
                  onClick={() => setEditing("now")}
                >
                  Edit
                </button>
              ) : (
                <button type="button" disabled={busy} onClick={() => void onRewrite()}>
                  Regenerate
                </button>
              )}
            </div>
          )}
        </div>
      )}
      {calls.map((call, index) => (
        <ToolLine key={index} label="Called" name={call.name} text={JSON.stringify(call.args)} />
      ))}
    </>
  );
}
