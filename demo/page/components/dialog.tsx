import { type ReactNode, useEffect, useId, useRef } from "react";
import { Icon } from "./icon.js";

interface Props {
  title: string;
  onClose: () => void;
  /** Is given a function that closes the dialog and hands the focus back to where it came from. */
  children: (close: () => void) => ReactNode;
}

export function Dialog({ title, onClose, children }: Props): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const close = (): void => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <div className="row">
        <h2 id={titleId} className="grow clipped">
          {title}
        </h2>
        <button type="button" className="quiet" aria-label="Close" onClick={close}>
          <Icon name="close" />
        </button>
      </div>
      {children(close)}
    </dialog>
  );
}
