import { type ReactNode, useState } from "react";
import { LIMITS } from "../../api/limits.js";
import type { PrunePreview } from "../../api/prune-preview.js";
import { plural } from "../format.js";
import type { Backend } from "../state/backends.js";
import { PLACE_NAMES, PLACES, type Place } from "../state/places.js";
import { type Report, ThreadActions } from "../state/thread-actions.js";
import { useQuery } from "../state/use-query.js";
import type { ThreadSummary } from "../state/use-threads.js";
import { Confirm } from "./confirm.js";
import { Dialog } from "./dialog.js";
import { submit } from "./submit.js";

/** A change that is made while the switch is off travels once it is on, so the switch says nothing about this. */
const ALSO_ELSEWHERE = "It also goes from any device that this browser syncs with, now or later.";

interface Props {
  place: Place;
  backend: Backend;
  thread: ThreadSummary;
  report: Report;
  onClose: () => void;
}

function lostMessages({ messages, partial }: PrunePreview): string {
  if (messages > 0) return `${partial ? "At least " : ""}${plural(messages, "message")} on other branches will go too.`;
  return partial ? "Any messages that are only on other branches will go too." : "No message will go.";
}

interface PruneProps {
  actions: ThreadActions;
  keepLast: number;
  maySync: boolean;
  onConfirm: () => void;
  onCancel: () => void;
}

function ConfirmPrune({ actions, keepLast, maySync, ...answers }: PruneProps): ReactNode {
  const { data, error } = useQuery(() => actions.previewPrune(keepLast), []);
  if (!data) return <p className={error ? "error" : "muted"}>{error ?? "Counting what would go…"}</p>;
  return (
    <Confirm action="Prune for good" {...answers}>
      <p>
        <strong>
          This removes {plural(data.checkpoints, "older checkpoint")}. {lostMessages(data)}
        </strong>
      </p>
      <p>The current branch keeps its messages.</p>
      {maySync && (
        <p>
          A device that syncs with this browser may lose the same checkpoints, if it has not caught up with this thread.
        </p>
      )}
    </Confirm>
  );
}

export function ThreadDialog({ place, backend, thread, report, onClose }: Props): ReactNode {
  const actions = new ThreadActions(place, backend, thread);
  const [asking, setAsking] = useState<"delete" | Place | { keepLast: number }>();
  const maySync = place === "browser";
  const onCancel = (): void => setAsking(undefined);
  return (
    <Dialog title="Manage thread" onClose={onClose}>
      {(close) => {
        const act: Report = (action) => {
          close();
          report(action);
        };
        if (asking === "delete") {
          return (
            <Confirm action="Delete for good" onConfirm={() => act(() => actions.delete())} onCancel={onCancel}>
              <p>
                <strong>This deletes “{thread.title}”, with all its messages and branches.</strong>
              </p>
              <p>It cannot be undone. {maySync && ALSO_ELSEWHERE}</p>
            </Confirm>
          );
        }
        const move = (target: Place): void => act((tell) => actions.move(target, tell));
        if (typeof asking === "string") {
          return (
            <Confirm action="Move it" onConfirm={() => move(asking)} onCancel={onCancel}>
              <p>
                <strong>This takes “{thread.title}” out of this browser's storage.</strong>
              </p>
              <p>
                {ALSO_ELSEWHERE} Only this browser can reach it in {PLACES[asking].label}.
              </p>
            </Confirm>
          );
        }
        if (asking) {
          const onConfirm = (): void => act(() => actions.prune(asking.keepLast));
          return <ConfirmPrune {...{ actions, maySync, onConfirm, onCancel }} keepLast={asking.keepLast} />;
        }
        return (
          <>
            <form className="row" onSubmit={submit((field) => act(() => actions.rename(field("title"))))}>
              <label className="grow">
                Title
                <input
                  name="title"
                  defaultValue={thread.title}
                  pattern={`(?=.*\\S).{1,${LIMITS.title}}`}
                  title={`A title has up to ${LIMITS.title} characters.`}
                  required
                />
              </label>
              <button type="submit">Rename</button>
            </form>
            <form className="row" onSubmit={submit((field) => setAsking({ keepLast: Number(field("keep")) }))}>
              <label className="grow">
                Checkpoints to keep
                <input name="keep" type="number" min={1} max={1_000_000} defaultValue={5} required />
              </label>
              <button type="submit">Prune</button>
            </form>
            <div className="row fill">
              {PLACE_NAMES.filter((target) => target !== place).map((target) => (
                <button key={target} type="button" onClick={() => (maySync ? setAsking(target) : move(target))}>
                  Move to {PLACES[target].label}
                </button>
              ))}
            </div>
            <div className="row fill">
              <button type="button" onClick={() => act((tell) => actions.copy(tell))}>
                Copy
              </button>
              <button type="button" onClick={() => act((tell) => actions.export(tell))}>
                Export
              </button>
              <button type="button" className="danger" onClick={() => setAsking("delete")}>
                Delete
              </button>
            </div>
          </>
        );
      }}
    </Dialog>
  );
}
