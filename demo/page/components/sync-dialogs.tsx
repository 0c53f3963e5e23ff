import type { SyncSnapshot } from "langgraph-checkpoint-edge/sync";
import { type ReactNode, useState } from "react";
import { navigate } from "../state/navigation.js";
import { messageOf } from "../state/refusals.js";
import { isUnlinked, joinByLink, startOver, switchSync, type useSync } from "../state/sync.js";
import type { Report } from "../state/thread-actions.js";
import { Confirm } from "./confirm.js";
import { Devices } from "./devices.js";
import { Dialog } from "./dialog.js";

type Status = ReturnType<typeof useSync>;

function labelOf(status: Status): "Off" | "Synced" | "Waiting" | "Offline" | "Failed" {
  if (typeof status === "string") return status === "off" ? "Off" : "Waiting";
  if (status.state === "offline") return "Offline";
  if (status.state === "failed") return "Failed";
  return status.state === "synced" && status.waiting === 0 ? "Synced" : "Waiting";
}

const UNLINKED =
  "This browser is no longer linked to your other devices, because it was removed or its cookies were cleared. Nothing is lost. " +
  "Press “Add a device” on one of them, and open the link here. If you have no other device, start over.";

function detailOf(snapshot: SyncSnapshot): string {
  if (isUnlinked(snapshot)) return UNLINKED;
  const { state, waiting, error } = snapshot;
  const waits = waiting > 0 ? `Threads and memories waiting to sync: ${waiting}.` : "";
  if (state === "offline") return `The server cannot be reached. You can go on chatting. ${waits}`;
  if (state === "failed") return `${error?.message} ${waits}`;
  return waits || (state === "synced" ? "Everything is synced." : "Syncing…");
}

function SyncDialog({ status, onClose }: { status: Status; onClose: () => void }): ReactNode {
  const [error, setError] = useState<string>();
  const attempt = (action: Promise<void>): void => {
    setError(undefined);
    action.catch((cause: unknown) => setError(messageOf(cause)));
  };
  const unlinked = typeof status === "object" && isUnlinked(status);
  return (
    <Dialog title="Sync" onClose={onClose}>
      {() => (
        <>
          <label className="row switch">
            <input
              type="checkbox"
              role="switch"
              checked={status !== "off"}
              onChange={({ target }) => attempt(switchSync(target.checked))}
            />
            Sync this browser's threads and memories
          </label>
          <p className="muted">
            {typeof status === "object"
              ? detailOf(status)
              : "The server then keeps a copy, which it can read, and you can add your other devices."}
          </p>
          {unlinked && (
            <button type="button" onClick={() => attempt(startOver())}>
              Start over with what is here
            </button>
          )}
          {status !== "off" && !unlinked && <Devices attempt={attempt} />}
          {error && (
            <p className="error" role="alert">
              {error}
            </p>
          )}
        </>
      )}
    </Dialog>
  );
}

/** The indicator, which opens the switch. */
export function SyncButton({ status }: { status: Status }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const label = labelOf(status);
  return (
    <>
      <button
        type="button"
        className={`quiet sync ${label.toLowerCase()}`}
        aria-label={`Sync: ${label}`}
        onClick={() => setOpen(true)}
      >
        {label === "Off" ? "Sync: off" : label}
      </button>
      {isOpen && <SyncDialog status={status} onClose={() => setOpen(false)} />}
    </>
  );
}

/** A link must never act unasked: a stranger's would send them this browser's threads. */
export function JoinDialog({ link, report }: { link: string; report: Report }): ReactNode {
  return (
    <Dialog title="Add this device" onClose={() => navigate({ link: undefined })}>
      {(close) => {
        const join = (): void => {
          close();
          report(async () => {
            await joinByLink(link);
            return { notice: "This device was added." };
          });
        };
        return (
          <Confirm action="Add this device" onConfirm={join} onCancel={close}>
            <p>
              This browser will get the threads and memories of the device that made the link, and that device will get
              this one's.
            </p>
            <p>
              <strong>Go on only if you made the link yourself.</strong>
            </p>
          </Confirm>
        );
      }}
    </Dialog>
  );
}
