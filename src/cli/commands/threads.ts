import { throwIfAborted } from "../../base/errors.js";
import type { ThreadCursor, ThreadRow } from "../../inspector/api.js";
import { clip, formatCount, formatTime } from "../../inspector/format.js";
import { readThreadRows } from "../../inspector/read/threads.js";
import type { Command } from "../command.js";
import { EXIT } from "../errors.js";
import { countOption } from "../options.js";
import { labelOf, type Store } from "../stores.js";
import { table } from "../terminal.js";

export function threadJson({ createdAt, updatedAt, ...row }: ThreadRow): object {
  const dateOf = (time: number | undefined): Date | undefined => (time === undefined ? undefined : new Date(time));
  return { ...row, revision: undefined, createdAt: dateOf(createdAt), updatedAt: dateOf(updatedAt) };
}

function tableOf(rows: readonly ThreadRow[]): string[] {
  if (rows.length === 0) return ["No threads."];
  const cells = rows.map(({ threadId, updatedAt, checkpoints, run, damage, title, conflictOf }) => [
    threadId,
    updatedAt === undefined ? "" : formatTime(updatedAt),
    checkpoints === undefined ? "" : formatCount(checkpoints),
    damage ? "damaged" : (run ?? "-"),
    clip(title ?? "", 80) + (conflictOf ? ` (a conflict of ${conflictOf})` : ""),
  ]);
  return table([["THREAD", "LAST USED", "CHECKPOINTS", "RUN", "TITLE"], ...cells]);
}

export const threadsCommand: Command = {
  operands: ["FILE"],
  summary: "List the threads",
  details: "Lists the threads, last used first. RUN is the state of a run that is unfinished.",
  options: ["search", "limit", "all-scopes"],
  async run({ operands: [path], options, stores, progress, signal, print, warn }) {
    const limit = countOption(options, "limit", 1);
    const found = new Map<Store, ThreadRow[]>();
    await stores.each(await stores.open(path), async (store) => {
      // By id, since damage makes the list start again.
      const rows = new Map<string, ThreadRow>();
      let after: ThreadCursor | undefined;
      do {
        throwIfAborted(signal);
        progress.show("Listing", rows.size);
        const page = await readThreadRows(store.core, options.search ?? "", after);
        for (const row of page.rows) rows.set(row.threadId, row);
        after = page.next;
      } while (after && rows.size < (limit ?? Infinity));
      for (const { damage } of rows.values()) if (damage) warn(`${labelOf(store)}: ${damage}`, EXIT.damaged);
      found.set(store, [...rows.values()].slice(0, limit));
    });
    print(
      [...found].flatMap(([store, rows]) =>
        rows.map((row) => ({ ...threadJson(row), file: store.path, scope: store.scope })),
      ),
      () =>
        [...found].flatMap(([{ name, path: file }, rows], i) =>
          name === undefined ? tableOf(rows) : [...(i > 0 ? [""] : []), `${name}: ${file}`, ...tableOf(rows)],
        ),
    );
  },
};
