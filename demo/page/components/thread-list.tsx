import { newThreadId } from "langgraph-checkpoint-edge";
import { type ChangeEvent, type ReactNode, useRef, useState } from "react";
import type { ThreadSummary } from "../../chat/api.js";
import { formatWhen } from "../format.js";
import type { Address } from "../state/address.js";
import { chatAt, PLACES } from "../state/places.js";
import { importThread, type Outcome } from "../state/thread-actions.js";
import { useQuery } from "../state/use-query.js";
import { Icon } from "./icon.js";
import { ThreadDialog } from "./thread-dialog.js";

interface Props {
  address: Address;
  revision: string;
  onOpen: (address: Address) => void;
  report: (action: Promise<Outcome>) => void;
}

export function ThreadList({ address, revision, onOpen, report }: Props): ReactNode {
  const { place } = address;
  const { data: threads, error } = useQuery(async () => (await chatAt(place)).threads(), [revision]);
  const [managed, setManaged] = useState<ThreadSummary>();
  const picker = useRef<HTMLInputElement>(null);

  const onFile = ({ target }: ChangeEvent<HTMLInputElement>): void => {
    if (target.files?.[0]) report(importThread(place, target.files[0]));
    // So that the same file can be picked again.
    target.value = "";
  };

  return (
    <nav className="threads" aria-label="Threads">
      <div className="row">
        <button type="button" className="grow" onClick={() => onOpen({ place, threadId: newThreadId() })}>
          <Icon name="plus" /> New thread
        </button>
        <button type="button" onClick={() => picker.current?.click()}>
          <Icon name="import" /> Import
        </button>
        <input ref={picker} type="file" hidden onChange={onFile} />
      </div>
      <ul>
        {threads?.map((thread) => (
          <li key={thread.id}>
            <button
              type="button"
              className="thread"
              aria-current={thread.id === address.threadId}
              onClick={() => onOpen({ place, threadId: thread.id })}
            >
              <span className="clipped">{thread.title}</span>
              <small className="muted">{formatWhen(thread.updatedAt)}</small>
            </button>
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
      {(error || threads?.length === 0) && <p className="muted hint">{error ?? "No threads here yet."}</p>}
      <p className="muted hint about">{PLACES[place].about}</p>
      {managed && (
        <ThreadDialog address={address} thread={managed} report={report} onClose={() => setManaged(undefined)} />
      )}
    </nav>
  );
}
