/** @jsxImportSource preact */
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { Subject } from "../api.js";
import { Badge, Pending, type Row, Rows, Time } from "./parts.js";
import { useQuery } from "./use-query.js";
import { Detail } from "./values.js";

function Due({ at }: { at: number | undefined }): JSX.Element | null {
  if (at === undefined) return null;
  return (
    <span class="muted">
      Due <Time at={at} />
    </span>
  );
}

/** With the empty id, it shows the crons that have no thread. */
export function Runs({ threadId }: { threadId: string }): JSX.Element {
  const query = useQuery(threadId, (reader) => reader.activity({ threadId }));
  const [picked, setPicked] = useState<{ title: string; subject: Subject }>();
  const { open = [], runs = [], schedules = [] } = query.data ?? {};
  const rowOf = (title: string, subject: Subject, content: ComponentChildren): Row => {
    const key = JSON.stringify(subject);
    return {
      key,
      isPicked: key === JSON.stringify(picked?.subject),
      onPick: () => setPicked({ title, subject }),
      content,
    };
  };

  const scheduleRows = schedules.map(({ id, summary, due }) =>
    rowOf(
      summary,
      { kind: "schedule", threadId, id },
      <>
        <strong class="clipped">{summary}</strong>{" "}
        {due === undefined ? <span class="muted">Not due again</span> : <Due at={due} />}
      </>,
    ),
  );
  const runRows = runs.map(({ number, id, state, createdAt, due, error, interrupts }) =>
    rowOf(
      `Run ${id}`,
      { kind: "run", threadId, number },
      <>
        <span class="row">
          <strong class="grow">
            <Time at={createdAt} />
          </strong>{" "}
          <Badge text={state} />
        </span>{" "}
        <span class="muted clipped">{id}</span> {error && <span class="clipped removed">{error}</span>}{" "}
        {interrupts && <span class="clipped">{interrupts}</span>} <Due at={due} />
      </>,
    ),
  );

  return (
    <div class="split">
      <div class="master">
        <div class="scrolls" role="group" aria-label="Runs and schedules" tabIndex={0}>
          <Pending query={query} />
          {open.length > 0 && (
            <>
              <h4>Open now</h4>
              <ul class="open" aria-label="Open now">
                {open.map(({ kind, summary, due }, i) => (
                  <li key={i}>
                    <Badge text={kind} /> {summary} <Due at={due} />
                  </li>
                ))}
              </ul>
            </>
          )}
          {(schedules.length > 0 || !threadId) && <h4>{schedules.length > 0 ? "Scheduled" : "None is scheduled"}</h4>}
          {schedules.length > 0 && <Rows label="Scheduled" kind="cards" rows={scheduleRows} />}
          {query.data && !threadId && (
            <p class="hint">These crons make a new thread for each run. Any other is among its thread's runs.</p>
          )}
          {query.data && threadId && <h4>Latest runs</h4>}
          {runs.length > 0 && <Rows label="Latest runs" kind="cards" rows={runRows} />}
          {query.data && threadId && runs.length === 0 && (
            <p class="hint">None is recorded. Only durableThread and agentServer keep a record of their runs.</p>
          )}
        </div>
      </div>
      {picked && <Detail {...picked} onClose={() => setPicked(undefined)} />}
    </div>
  );
}
