import { type ReactNode, useEffect, useState } from "react";
import { nameOf } from "../state/address.js";
import { announceEdit } from "../state/edits.js";
import { getScreen, navigate } from "../state/navigation.js";
import { messageOf } from "../state/refusals.js";
import type { Outcome, Report } from "../state/thread-actions.js";
import { unsentOf } from "../state/unsent.js";
import { Icon } from "./icon.js";

const NOTICE_MS = 6000;

interface Notice {
  readonly text: string;
  readonly kind: "working" | "done" | "failed";
}

/** Changes whenever the visitor opens another thread, or types. */
function activity(): string {
  const { address } = getScreen();
  return `${nameOf(address)} ${unsentOf(address)}`;
}

/** Opens an action's result, unless that would take the visitor away from something else. */
function open({ open: address, replaces }: Outcome, isUndisturbed: boolean): void {
  const shown = getScreen().address;
  if (replaces && nameOf(replaces) === nameOf(shown)) {
    navigate({ address: address ?? shown, pane: "Chat" }, "replaceState");
  } else if (address && !replaces && isUndisturbed) navigate({ address, pane: "Chat" });
}

/** A function that runs actions, and the element that tells of them. */
export function useNotices(): [Report, ReactNode] {
  const [notice, setNotice] = useState<Notice>();
  useEffect(() => {
    if (notice?.kind !== "done") return undefined;
    const timer = setTimeout(() => setNotice(undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);

  const report: Report = (action) => {
    const before = activity();
    action((text) => setNotice({ text, kind: "working" }))
      .then((outcome) => {
        if (!outcome) return;
        open(outcome, activity() === before);
        setNotice({ text: outcome.notice, kind: "done" });
      })
      .catch((error: unknown) => setNotice({ text: messageOf(error), kind: "failed" }))
      .finally(announceEdit);
  };

  return [
    report,
    <div key="notices" className="toasts" role="status">
      {notice && (
        <p className={`toast ${notice.kind}`}>
          {notice.text}
          <button type="button" className="quiet" aria-label="Dismiss" onClick={() => setNotice(undefined)}>
            <Icon name="close" />
          </button>
        </p>
      )}
    </div>,
  ];
}
