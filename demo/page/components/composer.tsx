import { type ReactNode, useEffect, useRef } from "react";
import { LIMITS } from "../../api/limits.js";
import { Icon } from "./icon.js";
import { submit, submitOnEnter } from "./submit.js";

interface Props {
  text: string;
  onChange: (text: string) => void;
  onSend: (text: string) => void;
}

export function TooLong({ text }: { text: string }): ReactNode {
  if (isWithinLimit(text)) return null;
  return (
    <p className="error" role="alert">
      That is longer than {LIMITS.text.toLocaleString("en")} characters. Shorten it to send it.
    </p>
  );
}

function isWithinLimit(text: string): boolean {
  return text.length <= LIMITS.text;
}

export function isSendable(text: string): boolean {
  return text.trim() !== "" && isWithinLimit(text);
}

/** Never disabled: a message that cannot go yet waits in the outbox. */
export function Composer({ text, onChange, onSend }: Props): ReactNode {
  const box = useRef<HTMLTextAreaElement>(null);

  useEffect(() => {
    // Arrow keys walk through the modes, which must not take the focus away from their switch.
    if (!document.activeElement?.matches("[type=radio]:focus-visible")) box.current?.focus();
    box.current?.setSelectionRange(box.current.value.length, box.current.value.length);
  }, []);

  const send = (): void => {
    if (!isSendable(text)) return;
    onSend(text.trim());
    onChange("");
  };

  return (
    <>
      <TooLong text={text} />
      <form className="composer" onSubmit={submit(send)}>
        <textarea
          ref={box}
          aria-label="Message"
          placeholder="Message"
          rows={1}
          value={text}
          onChange={({ target }) => onChange(target.value)}
          onKeyDown={submitOnEnter}
        />
        <button type="submit" className="primary" aria-label="Send">
          <Icon name="send" />
        </button>
      </form>
    </>
  );
}
