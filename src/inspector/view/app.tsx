/** @jsxImportSource preact */
import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { ItemRow, ThreadCursor, ThreadRow } from "../api.js";
import { plural } from "../format.js";
import { Badge, type Row, Switch, Time } from "./parts.js";
import { Runs } from "./runs.js";
import { SearchList } from "./search-list.js";
import { Thread } from "./thread.js";
import { Detail } from "./values.js";

const VIEWS = ["Threads", "Store items", "Crons"] as const;

function Threads(): JSX.Element {
  const [picked, setPicked] = useState<string>();
  const box = useRef<HTMLDivElement>(null);
  const pick = (threadId: string | undefined): void => {
    const row = box.current?.querySelector<HTMLElement>('.rows [aria-pressed="true"]');
    setPicked(threadId);
    // On a narrow screen, the list and the thread take each other's place.
    setTimeout(() => (threadId === undefined ? row : box.current?.querySelector<HTMLElement>(".back"))?.focus());
  };
  const rowOf = ({ threadId, title, conflictOf, run, damage, updatedAt, checkpoints = 0 }: ThreadRow): Row => ({
    key: threadId,
    isPicked: threadId === picked,
    onPick: () => pick(threadId),
    content: (
      <>
        <span class="row">
          <strong class="grow clipped">{title || threadId}</strong> <Badge text={conflictOf && "conflict"} />{" "}
          <Badge text={damage ? "damaged" : run} />
        </span>{" "}
        {updatedAt !== undefined && (
          <span class="muted clipped">
            <Time at={updatedAt} /> · {plural(checkpoints, "checkpoint")}
          </span>
        )}
      </>
    ),
  });
  return (
    <div ref={box} class="threads">
      <SearchList<ThreadRow, ThreadCursor>
        label="Threads"
        placeholder="Search by title or id"
        empty="The store has no threads."
        read={(reader, query) => reader.threads(query)}
        rowOf={rowOf}
      />
      {picked === undefined ? (
        <p class="hint placeholder">Pick a thread.</p>
      ) : (
        <Thread key={picked} threadId={picked} onBack={() => pick(undefined)} />
      )}
    </div>
  );
}

function Items(): JSX.Element {
  const [picked, setPicked] = useState<ItemRow>();
  const rowOf = (item: ItemRow): Row => ({
    key: item.path,
    isPicked: item.path === picked?.path,
    onPick: () => setPicked(item),
    content: (
      <>
        <span class="row">
          <span class="grow clipped">
            <span class="muted">{item.namespace.join(".")} /</span> <strong>{item.key}</strong>
          </span>{" "}
          <Badge text={item.flag} />
        </span>{" "}
        <span class="muted clipped">{item.summary}</span>
      </>
    ),
  });
  return (
    <div class="split">
      <SearchList<ItemRow, string>
        label="Store items"
        placeholder="Namespace, such as users.ann"
        empty="The store has no items."
        read={(reader, query) => reader.items(query)}
        rowOf={rowOf}
      />
      {picked && (
        <Detail title={picked.key} subject={{ kind: "item", path: picked.path }} onClose={() => setPicked(undefined)} />
      )}
    </div>
  );
}

export function App({ threadId }: { threadId: string | undefined }): JSX.Element {
  const [view, setView] = useState<(typeof VIEWS)[number]>("Threads");
  if (threadId !== undefined) return <Thread threadId={threadId} />;
  return (
    <>
      <Switch label="Parts of the store" names={VIEWS} current={view} onPick={setView} />
      {view === "Threads" ? <Threads /> : <div class="pane">{view === "Crons" ? <Runs threadId="" /> : <Items />}</div>}
    </>
  );
}
