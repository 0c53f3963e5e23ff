/** @jsxImportSource preact */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { messageOf } from "../../base/errors.js";
import type { ThreadRow } from "../api.js";
import { clip, exportName, plural } from "../format.js";
import { Checkpoints } from "./checkpoints.js";
import { RevisionContext, useEnvironment } from "./environment.js";
import { Badge, Pending, Problem, Switch } from "./parts.js";
import { Runs } from "./runs.js";
import { Space } from "./space.js";
import { useQuery } from "./use-query.js";
import { Sections } from "./values.js";

const TABS = ["Checkpoints", "Runs", "Storage", "Metadata"] as const;

function useExport(thread: ThreadRow | null | undefined): [start: (() => void) | undefined, error: string | undefined] {
  const { reader } = useEnvironment();
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  const download = async ({ threadId, title }: ThreadRow): Promise<void> => {
    const href = URL.createObjectURL(await (await reader.export({ threadId })).blob());
    Object.assign(document.createElement("a"), { href, download: exportName(title ?? threadId) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  if (!thread || state.isBusy) return [undefined, undefined];
  const start = (): void => {
    setState({ isBusy: true });
    download(thread).then(
      () => setState({}),
      (error: unknown) => setState({ error: messageOf(error) }),
    );
  };
  return [start, state.error];
}

/** Without `onBack`, there is no list to go back to. */
export function Thread({ threadId, onBack }: { threadId: string; onBack?: () => void }): JSX.Element {
  const query = useQuery(threadId, (reader) => reader.thread({ threadId }));
  const [tab, setTab] = useState<(typeof TABS)[number]>("Checkpoints");
  const thread = query.data;
  const [startExport, exportError] = useExport(thread);
  return (
    <section class="thread" aria-label="Thread">
      <div class="bar">
        {onBack && (
          <button type="button" class="back" onClick={onBack}>
            ‹ Threads
          </button>
        )}
        <div class="grow">
          <h2 class="clipped">{clip(thread?.title || threadId, 200)}</h2>{" "}
          <p class="muted clipped">
            {thread?.checkpoints === undefined ? "\u00a0" : plural(thread.checkpoints, "checkpoint")}{" "}
            <Badge text={thread?.run} />
          </p>
        </div>
        <button type="button" aria-label="Export the thread" aria-disabled={!startExport} onClick={startExport}>
          Export
        </button>
      </div>
      <Switch label="Parts of the thread" names={TABS} current={tab} onPick={setTab} />
      <Pending query={query} />
      <Problem text={thread?.damage ?? exportError} />
      {thread === null && <p class="hint">Nothing is stored in this thread.</p>}
      {thread && (
        <RevisionContext.Provider value={thread.revision}>
          {tab === "Checkpoints" && <Checkpoints threadId={threadId} />}
          {tab === "Runs" && <Runs threadId={threadId} />}
          {tab === "Storage" && <Space threadId={threadId} />}
          {tab === "Metadata" && <Sections subject={{ kind: "thread", threadId }} />}
        </RevisionContext.Provider>
      )}
    </section>
  );
}
