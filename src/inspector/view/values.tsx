/** @jsxImportSource preact */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type Entry, PAGE, type Subject, TEXT_PAGE, type ValuePage } from "../api.js";
import { formatCount } from "../format.js";
import { Pager, Pending } from "./parts.js";
import { useQuery } from "./use-query.js";

interface PartProps {
  subject: Subject;
  path: readonly number[];
}

/** So many lists at the top of a section start open. */
const OPEN_LISTS = 2;

function Line({ entry: { key, type, preview } }: { entry: Entry }): JSX.Element {
  const tone = key.startsWith("+ ") ? "added" : key.startsWith("− ") ? "removed" : "";
  return (
    <>
      <span class={`key ${tone}`}>{key}</span> {type && <span class="type">{type}</span>}{" "}
      <span class="preview">{preview}</span>
    </>
  );
}

function Field({ entry, startsOpen, ...part }: PartProps & { entry: Entry; startsOpen: boolean }): JSX.Element {
  const [isOpen, setOpen] = useState(startsOpen);
  if (!entry.holds) {
    return (
      <div class="line">
        <Line entry={entry} />
      </div>
    );
  }
  return (
    <>
      <button type="button" class="line" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <Line entry={entry} />
      </button>
      {isOpen && (
        <div class="inside">
          <Part {...part} given={entry.page} />
        </div>
      )}
    </>
  );
}

/** One level of a value, a page at a time. It reads only what did not come with the level above. */
function Part({
  subject,
  path,
  given,
  label,
}: PartProps & { given: ValuePage | undefined; label?: string }): JSX.Element {
  const [from, setFrom] = useState<number>();
  const isGiven = given !== undefined && from === undefined;
  const query = useQuery([isGiven, from, path], async (reader) =>
    isGiven ? undefined : reader.value({ subject, path, from }),
  );
  const page = isGiven ? given : (query.data ?? given);
  if (!page) return <Pending query={query} />;
  const size = page.entries ? PAGE : TEXT_PAGE;
  const end = Math.min(page.total, page.from + size);
  const goTo = (start: number, canGo: boolean): (() => void) | false => canGo && (() => setFrom(Math.max(0, start)));
  const moves = {
    First: goTo(0, page.from > 0),
    Previous: goTo(page.from - size, page.from > 0),
    Next: goTo(end, end < page.total),
    Last: goTo(page.total - size, end < page.total),
  };
  const lists = path.length === 1 ? page.entries?.filter(({ holds }) => holds === "list").slice(0, OPEN_LISTS) : [];
  return (
    <>
      {query.error && <Pending query={query} />}
      <Pager moves={moves}>
        <span class="muted">{`${formatCount(page.from)} to ${formatCount(end - 1)}, of ${formatCount(page.total)}`}</span>
      </Pager>
      {page.text !== undefined && <pre>{page.text}</pre>}
      {page.entries?.length === 0 && <p class="muted">None</p>}
      {Boolean(page.entries?.length) && (
        <ul aria-label={label}>
          {page.entries?.map((entry, i) => (
            <li key={`${page.from + i} ${entry.key}`}>
              <Field
                subject={subject}
                path={[...path, page.from + i]}
                entry={entry}
                startsOpen={Boolean(lists?.includes(entry))}
              />
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

export function Sections({ subject }: { subject: Subject }): JSX.Element {
  const query = useQuery(subject, (reader) => reader.value({ subject, path: [] }));
  return (
    <div class="sections scrolls" role="group" aria-label="Contents" tabIndex={0}>
      <Pending query={query} />
      {query.data === null && <p class="hint">It no longer exists.</p>}
      {query.data?.entries?.map(({ key, page }, i) => (
        <div key={key}>
          <h4>{key}</h4>
          <Part subject={subject} path={[i]} given={page} label={key} />
        </div>
      ))}
    </div>
  );
}

/** What is picked in the list beside it. Closing it gives the focus back to that list. */
export function Detail({
  title,
  subject,
  onClose,
}: {
  title: string;
  subject: Subject;
  onClose: () => void;
}): JSX.Element {
  const close = ({ currentTarget }: JSX.TargetedEvent<HTMLElement>): void => {
    const picked = currentTarget.closest(".split")?.querySelector<HTMLElement>('.rows [aria-pressed="true"]');
    onClose();
    // On a small screen the list is hidden until the next render.
    setTimeout(() => picked?.focus());
  };
  return (
    <section class="detail" aria-label={title}>
      <div class="bar">
        <h3 class="grow clipped">{title}</h3>
        <button type="button" onClick={close}>
          Close
        </button>
      </div>
      <Sections key={JSON.stringify(subject)} subject={subject} />
    </section>
  );
}
