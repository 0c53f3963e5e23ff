import { type ReactNode, useState } from "react";
import { LIMITS, type ThreadSummary } from "../../chat/api.js";
import type { Address } from "../state/address.js";
import { PLACE_NAMES, PLACES } from "../state/places.js";
import { type Outcome, ThreadActions } from "../state/thread-actions.js";
import { Dialog } from "./dialog.js";
import { submit } from "./submit.js";

interface Props {
  address: Address;
  thread: ThreadSummary;
  report: (action: Promise<Outcome>) => void;
  onClose: () => void;
}

export function ThreadDialog({ address, thread, report, onClose }: Props): ReactNode {
  const actions = new ThreadActions(address, thread);
  const [sure, setSure] = useState(false);
  return (
    <Dialog title="Manage thread" onClose={onClose}>
      {(close) => {
        const act = (action: Promise<Outcome>): void => {
          close();
          report(action);
        };
        return (
          <>
            <form className="row" onSubmit={submit((field) => act(actions.rename(field("title"))))}>
              <label className="grow">
                Title
                <input name="title" defaultValue={thread.title} maxLength={LIMITS.title} pattern=".*\S.*" required />
              </label>
              <button type="submit">Rename</button>
            </form>
            <form className="row" onSubmit={submit((field) => act(actions.prune(Number(field("keep")))))}>
              <label className="grow">
                Checkpoints to keep <span className="muted">(messages stay)</span>
                <input name="keep" type="number" min={1} max={1_000_000} defaultValue={5} required />
              </label>
              <button type="submit">Prune</button>
            </form>
            <div className="row fill">
              {PLACE_NAMES.filter((place) => place !== address.place).map((place) => (
                <button key={place} type="button" onClick={() => act(actions.move(place))}>
                  Move to {PLACES[place].label}
                </button>
              ))}
            </div>
            <div className="row fill">
              <button type="button" onClick={() => act(actions.copy())}>
                Copy
              </button>
              <button type="button" onClick={() => act(actions.export())}>
                Export
              </button>
              <button type="button" className="danger" onClick={() => (sure ? act(actions.delete()) : setSure(true))}>
                {sure ? "Really delete?" : "Delete"}
              </button>
            </div>
          </>
        );
      }}
    </Dialog>
  );
}
