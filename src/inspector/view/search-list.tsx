/** @jsxImportSource preact */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { PAGE, type Page, type Reader } from "../api.js";
import { Pager, Pending, type Row, Rows } from "./parts.js";
import { useQuery } from "./use-query.js";

interface Props<Found, Cursor> {
  label: string;
  placeholder: string;
  /** What to say of a store that has none. */
  empty: string;
  read: (reader: Reader, query: { search: string; after: Cursor | undefined }) => Promise<Page<Found, Cursor>>;
  rowOf: (found: Found) => Row;
}

/** A list with a search, a page at a time. */
export function SearchList<Found, Cursor>({
  label,
  placeholder,
  empty,
  read,
  rowOf,
}: Props<Found, Cursor>): JSX.Element {
  const [{ search, cursors }, setPlace] = useState({ search: "", cursors: [] as Cursor[] });
  const query = useQuery([search, cursors], async (reader, signal) => {
    let page = await read(reader, { search, after: cursors.at(-1) });
    while (page.next !== undefined && page.rows.length < PAGE && !signal.aborted) {
      const more = await read(reader, { search, after: page.next });
      page = { rows: [...page.rows, ...more.rows], next: more.next };
    }
    return { ...page, search, depth: cursors.length };
  });
  const { rows, next, depth } = query.data ?? {};
  const isCurrent = query.data?.search === search && depth === cursors.length;
  const turnTo = (to: Cursor[]) => () => setPlace({ search, cursors: to });
  return (
    <div class="master" aria-busy={!isCurrent && !query.error}>
      <input
        type="search"
        aria-label={placeholder}
        placeholder={placeholder}
        value={search}
        onInput={({ currentTarget }) => setPlace({ search: currentTarget.value, cursors: [] })}
      />
      <div key={depth} class="scrolls">
        <Pending query={query} />
        {rows?.length === 0 && <p class="hint">{query.data?.search.trim() ? "Nothing matches." : empty}</p>}
        {rows && rows.length > 0 && <Rows label={label} kind="cards" rows={rows.map(rowOf)} />}
      </div>
      <Pager
        moves={{
          Previous: cursors.length > 0 && turnTo(cursors.slice(0, -1)),
          Next: next !== undefined && (isCurrent ? turnTo([...cursors, next]) : () => {}),
        }}
      />
    </div>
  );
}
