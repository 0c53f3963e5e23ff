import { throwIfAborted } from "../../base/errors.js";
import type { ThreadRow } from "../../inspector/api.js";
import { clip, formatCount, formatTime } from "../../inspector/format.js";
import { allThreads } from "../../inspector/read/threads.js";
import type { Command } from "../command.js";
import { EXIT } from "../errors.js";
import { countOption } from "../options.js";
import type { Store } from "../stores.js";
import { table } from "../terminal.js";

export function threadJson({ threadId, title, createdAt, updatedAt, checkpoints, run, damage }: ThreadRow): object {
  const [created, updated] = [createdAt, updatedAt].map((time) => time !== undefined && new Date(time));
  return {
    threadId,
    title,
    createdAt: created || undefined,
    updatedAt: updated || undefined,
    checkpoints,
    run,
    damage,
  };
}

function tableOf(rows: readonly ThreadRow[]): string[] {
  if (rows.length === 0) return ["No threads."];
  const cells = rows.map(({ threadId, updatedAt, checkpoints, run, damage, title }) => [
    threadId,
    updatedAt === undefined ? "" : formatTime(updatedAt),
    checkpoints === undefined ? "" : formatCount(checkpoints),
    damage ? "damaged" : (run ?? "-"),
    clip(title ?? "", 80),
  ]);
  return table([["THREAD", "LAST USED", "CHECKPOINTS", "RUN", "TITLE"], ...cells]);
}

export const threadsCommand: Command = {
  operands: ["FILE"],
  summary: "List the threads",
  details: "Lists the threads, last used first. RUN is the state of a run that is unfinished.",
  options: ["search", "limit"],
  async run({ operands: [path], options, stores, progress, signal, print, warn }) {
    const limit = countOption(options, "limit", 1);
    const found = new Map<Store, ThreadRow[]>();
    await stores.each(await stores.open(path), async (store) => {
      const rows: ThreadRow[] = [];
      for await (const row of allThreads(store.core.threads, options.search ?? "")) {
        throwIfAborted(signal);
        progress.show("Listing", rows.length);
        if (row.damage) warn(`${store.path}: ${row.damage}`, EXIT.damaged);
        if (rows.push(row) === limit) break;
      }
      found.set(store, rows);
    });
    print(
      [...found].flatMap(([store, rows]) => rows.map((row) => ({ ...threadJson(row), file: store.path }))),
      () =>
        [...found].flatMap(([{ name, path: file }, rows], i) =>
          name === undefined ? tableOf(rows) : [...(i > 0 ? [""] : []), `${name}: ${file}`, ...tableOf(rows)],
        ),
    );
  },
};
