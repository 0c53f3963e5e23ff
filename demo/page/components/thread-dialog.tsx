import { type ReactNode, useState } from "react";
import { LIMITS, type PrunePreview, type ThreadSummary } from "../../chat/api.js";
import { plural } from "../format.js";
import { chatAt, PLACE_NAMES, PLACES, type Place } from "../state/places.js";
import { isSyncOn } from "../state/sync.js";
import { type Report, ThreadActions } from "../state/thread-actions.js";
import { useQuery } from "../state/use-query.js";
import { Confirm } from "./confirm.js";
import { Dialog } from "./dialog.js";
import { submit } from "./submit.js";

interface Props {
  place: Place;
  thread: ThreadSummary;
  report: Report;
  onClose: () => void;
}

function lostMessages({ messages, partial }: PrunePreview): string {
  if (messages > 0) return `${partial ? "At least " : ""}${plural(messages, "message")} on other branches will go too.`;
  return partial ? "Any messages that are only on other branches will go too." : "No message will go.";
}

interface PruneProps extends Pick<Props, "place" | "thread"> {
  keepLast: number;
  isSynced: boolean;
  onConfirm: () => void;
  onCancel: () => void;
}

function ConfirmPrune({ place, thread, keepLast, isSynced, ...answers }: PruneProps): ReactNode {
  const { data, error } = useQuery(async () => (await chatAt(place)).previewPrune(thread.id, keepLast), []);
  if (!data) return <p className={error ? "error" : "muted"}>{error ?? "Counting what would go…"}</p>;
  return (
    <Confirm action="Prune for good" {...answers}>
      <p>
        <strong>
          This removes {plural(data.checkpoints, "older checkpoint")}. {lostMessages(data)}
        </strong>
      </p>
      <p>The current branch keeps its messages, but you can no longer edit or regenerate those from before the cut.</p>
      {isSynced && (
        <p>Your other devices may lose the same checkpoints, if they have not caught up with this thread.</p>
      )}
    </Confirm>
  );
}

export function ThreadDialog({ place, thread, report, onClose }: Props): ReactNode {
  const actions = new ThreadActions(place, thread);
  const [asking, setAsking] = useState<"delete" | Place | { keepLast: number }>();
  const isSynced = place === "browser" && isSyncOn();
  const onCancel = (): void => setAsking(undefined);
  return (
    <Dialog title="Manage thread" onClose={onClose}>
      {(close) => {
        const act: Report = (action) => {
          close();
          report(action);
        };
        if (actions.isMoving) return <p>This thread is being moved.</p>;
        if (asking === "delete") {
          return (
            <Confirm action="Delete for good" onConfirm={() => act(() => actions.delete())} onCancel={onCancel}>
              <p>
                <strong>This deletes “{thread.title}”, with all its messages and branches.</strong>
              </p>
              <p>It cannot be undone.{isSynced && " It also goes from your other devices."}</p>
            </Confirm>
          );
        }
        const move = (target: Place): void => act((tell) => actions.move(target, tell));
        if (typeof asking === "string") {
          return (
            <Confirm action="Move it" onConfirm={() => move(asking)} onCancel={onCancel}>
              <p>
                <strong>This removes “{thread.title}” from your other devices.</strong>
              </p>
              <p>Only this browser can reach it in {PLACES[asking].label}.</p>
            </Confirm>
          );
        }
        if (asking) {
          const onConfirm = (): void => act(() => actions.prune(asking.keepLast));
          return <ConfirmPrune {...{ place, thread, isSynced, onConfirm, onCancel }} keepLast={asking.keepLast} />;
        }
        return (
          <>
            <form className="row" onSubmit={submit((field) => act(() => actions.rename(field("title"))))}>
              <label className="grow">
                Title
                <input name="title" defaultValue={thread.title} maxLength={LIMITS.title} pattern=".*\S.*" required />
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
                <button key={target} type="button" onClick={() => (isSynced ? setAsking(target) : move(target))}>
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
