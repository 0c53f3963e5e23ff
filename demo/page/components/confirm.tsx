import { type ReactNode, useEffect, useState } from "react";

/** Longer than the gap in a double tap. */
const ARMING_MS = 600;

/** False for a moment after a component appears. The default keeps the tap that brought it up from pressing its buttons. */
export function useArmed(afterMs = ARMING_MS): boolean {
  const [armed, setArmed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setArmed(true), afterMs);
    return () => clearTimeout(timer);
  }, [afterMs]);
  return armed;
}

interface Props {
  /** The label of the button that goes ahead. */
  action: string;
  onConfirm: () => void;
  onCancel: () => void;
  /** What will be lost. */
  children: ReactNode;
}

/** Takes the place of a dialog's contents before something that cannot be undone. Enter and Space cancel. */
export function Confirm({ action, onConfirm, onCancel, children }: Props): ReactNode {
  const armed = useArmed();
  return (
    <>
      <div className="stack" role="alert">
        {children}
      </div>
      <div className="row fill">
        <button type="button" autoFocus onClick={onCancel}>
          Cancel
        </button>
        <button type="button" className="danger" disabled={!armed} onClick={onConfirm}>
          {action}
        </button>
      </div>
    </>
  );
}
