import { type ReactNode, useEffect, useRef, useState } from "react";
import { LIMITS } from "../../chat/api.js";
import { inTab } from "../state/stored.js";
import { Icon } from "./icon.js";
import { submit, submitOnEnter } from "./submit.js";

/** Never disabled: a message that cannot go yet waits in the outbox. Even unsent words outlive a reload. */
export function Composer({ name, onSend }: { name: string; onSend: (text: string) => void }): ReactNode {
  const key = `unsent/${name}`;
  const [text, setText] = useState(() => inTab.get<string>(key) ?? "");
  const box = useRef<HTMLTextAreaElement>(null);
  const tooLong = text.length > LIMITS.text;

  useEffect(() => {
    // Arrow keys walk through the modes, which must not take the focus away from their switch.
    if (!document.activeElement?.matches("[type=radio]:focus-visible")) box.current?.focus();
  }, []);

  const change = (next: string): void => {
    setText(next);
    inTab.set(key, next || undefined);
  };
  const send = (): void => {
    if (!text.trim() || tooLong) return;
    onSend(text.trim());
    change("");
  };

  return (
    <>
      {tooLong && (
        <p className="error" role="alert">
          That is longer than {LIMITS.text.toLocaleString("en")} characters. Shorten it to send it.
        </p>
      )}
      <form className="composer" onSubmit={submit(send)}>
        <textarea
          ref={box}
          aria-label="Message"
          placeholder="Message"
          rows={1}
          value={text}
          onChange={({ target }) => change(target.value)}
          onKeyDown={submitOnEnter}
        />
        <button type="submit" className="primary" aria-label="Send">
          <Icon name="send" />
        </button>
      </form>
    </>
  );
}
