import { type ReactNode, useState } from "react";
import { CUTS, LIMITS, type MessageView } from "../../chat/api.js";
import { Markdown } from "./markdown.js";
import { submit, submitOnEnter } from "./submit.js";

interface Props {
  message: MessageView;
  busy: boolean;
  /** Asks this turn's question again on a new branch, in other words if they are given. */
  onRewrite: ((text?: string) => Promise<void>) | undefined;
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

function Editor({ text, busy, onDone }: { text: string; busy: boolean; onDone: (text?: string) => void }): ReactNode {
  return (
    <form className="editor stack" onSubmit={submit((field) => busy || onDone(field("text")))}>
      <textarea
        name="text"
        aria-label="New wording"
        defaultValue={text}
        maxLength={LIMITS.text}
        autoFocus
        onKeyDown={(event) => (event.key === "Escape" ? onDone() : submitOnEnter(event))}
      />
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

/** The library's stand-in for a reply that had no words, which says so itself. */
const NO_REPLY = "(This reply was stopped.)";

export function Message({ message, busy, onRewrite }: Props): ReactNode {
  const { role, name, text, calls, cut } = message;
  const [editing, setEditing] = useState<"now" | "before">();
  const [wording, setWording] = useState<string>();
  if (role === "tool") return <ToolLine label="Result of" name={name} text={text} />;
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
        <div className={`message ${role}`}>
          {role === "assistant" ? <Markdown text={text} /> : <p className="text">{text}</p>}
          {cut && text !== NO_REPLY && <p className="note cut">{CUTS[cut]}</p>}
          {onRewrite && calls.length === 0 && (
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
        <ToolLine key={index} label="Called" name={call.name} text={call.args} />
      ))}
    </>
  );
}
