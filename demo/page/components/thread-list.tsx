import { newThreadId } from "langgraph-checkpoint-edge";
import { type ChangeEvent, type ReactNode, useRef, useState, useSyncExternalStore } from "react";
import { formatWhen } from "../format.js";
import type { Address } from "../state/address.js";
import type { Backend } from "../state/backends.js";
import { navigate } from "../state/navigation.js";
import { outbox } from "../state/outbox.js";
import { PLACES } from "../state/places.js";
import { importThread, type Report } from "../state/thread-actions.js";
import type { Query } from "../state/use-query.js";
import { type ThreadSummary, versionsOf } from "../state/use-threads.js";
import { Icon } from "./icon.js";
import { Memories } from "./memories.js";
import { ThreadDialog } from "./thread-dialog.js";

interface Props {
  address: Address;
  backend: Backend;
  list: Query<ThreadSummary[]>;
  report: Report;
}

function versionOf(thread: ThreadSummary, threads: readonly ThreadSummary[]): string {
  const index = thread.conflictOf ? versionsOf(thread.id, threads).indexOf(thread) : 0;
  return index > 0 ? ` · Version ${index + 1}` : "";
}

export function ThreadList({ address, backend, list: { data: threads, error }, report }: Props): ReactNode {
  const { place } = address;
  useSyncExternalStore(outbox.subscribe, outbox.getRevision);
  // These threads exist only as messages in the outbox.
  const unsent = (threads || error ? outbox.addresses() : [])
    .filter((each) => each.place === place && !threads?.some(({ id }) => id === each.threadId))
    .map((each) => ({ id: each.threadId, title: outbox.of(each)[0]?.text ?? "" }));
  const [managed, setManaged] = useState<ThreadSummary>();
  const picker = useRef<HTMLInputElement>(null);

  const onFile = ({ target }: ChangeEvent<HTMLInputElement>): void => {
    const [file] = target.files ?? [];
    if (file) report((tell) => importThread(place, file, tell));
    // So that the same file can be picked again.
    target.value = "";
  };

  const open = (threadId: string): void => navigate({ address: { place, threadId }, pane: "Chat" });
  const link = ({ id, title }: Pick<ThreadSummary, "id" | "title">, note: string): ReactNode => (
    <button type="button" className="thread" aria-current={id === address.threadId} onClick={() => open(id)}>
      <span className="clipped">{title}</span>
      <small className="muted">{note}</small>
    </button>
  );

  return (
    <nav className="threads" aria-label="Threads">
      <div className="row">
        <button type="button" className="grow" onClick={() => open(newThreadId())}>
          <Icon name="plus" /> New thread
        </button>
        <button type="button" onClick={() => picker.current?.click()}>
          <Icon name="import" /> Import
        </button>
        <input ref={picker} type="file" hidden onChange={onFile} />
      </div>
      <ul>
        {unsent.map((thread) => (
          <li key={thread.id}>{link(thread, "Not sent yet")}</li>
        ))}
        {threads?.map((thread) => (
          <li key={thread.id}>
            {link(thread, formatWhen(thread.updatedAt) + versionOf(thread, threads))}
            <button
              type="button"
              className="quiet"
              aria-label={`Manage ${thread.title}`}
              onClick={() => setManaged(thread)}
            >
              <Icon name="more" />
            </button>
          </li>
        ))}
      </ul>
      {(error || (threads?.length === 0 && unsent.length === 0)) && (
        <p className="muted hint">{error ?? "No threads here yet."}</p>
      )}
      <Memories backend={backend} report={report} />
      <p className="muted hint about">{PLACES[place].about}</p>
      {managed && (
        <ThreadDialog {...{ place, backend, report }} thread={managed} onClose={() => setManaged(undefined)} />
      )}
    </nav>
  );
}
