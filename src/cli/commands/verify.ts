import { hasCode, throwIfAborted, unlessDamaged } from "../../base/errors.js";
import { plural } from "../../inspector/format.js";
import { browseItems, describeItem, readItems } from "../../items/index.js";
import type { Problem } from "../../threads/index.js";
import type { Call, Command } from "../command.js";
import { EXIT } from "../errors.js";
import { labelOf, type Store } from "../stores.js";
import { table } from "../terminal.js";
import { threadIdsOf } from "../thread-ids.js";

const PAGE_ITEMS = 200;

type Found = Problem & { readonly store: string; readonly threadId?: string };

/** Resolves to the number of items. */
async function verifyItems(
  { core: { records } }: Store,
  { progress, signal }: Call,
  onDamage: (name: string) => void,
): Promise<number> {
  let [count, after]: [number, string?] = [0];
  for (;;) {
    const page = await browseItems(records, [], after, PAGE_ITEMS);
    for (const { path, item } of page) {
      throwIfAborted(signal);
      progress.show("Verifying items", count++);
      if (!item && !(await unlessDamaged(readItems(records, [path])))) onDamage(describeItem(path));
    }
    if (page.length < PAGE_ITEMS) return count;
    after = page.at(-1)?.path;
  }
}

function tableOf(problems: readonly Found[], withStores: boolean): string[] {
  const rows = problems.map(({ store, threadId = "-", kind, checkpoints, record }) => [
    ...(withStores ? [store] : []),
    threadId,
    kind,
    String(checkpoints.length),
    record,
  ]);
  return rows.length > 0
    ? [...table([[...(withStores ? ["STORE"] : []), "THREAD", "PROBLEM", "CHECKPOINTS", "RECORD"], ...rows]), ""]
    : [];
}

export const verifyCommand: Command = {
  operands: ["FILE", "[THREAD]"],
  summary: "Check every record for damage",
  details:
    "Reads every record of the threads and the store's items, or of one thread, and lists\n" +
    "those that are missing or damaged. It then ends with the exit code 3.\nIt covers all scopes, unless it is given one.",
  options: ["all-scopes"],
  coversAllScopes: true,
  async run(call) {
    const {
      operands: [path, only],
      stores,
      progress,
      signal,
      print,
      warn,
    } = call;
    const opened = only === undefined ? await stores.open(path) : [await stores.withThread(path, only)];
    const problems: Found[] = [];
    let [threads, items] = [0, 0];
    await stores.each(opened, async (store) => {
      const label = labelOf(store);
      const onDamage = (record: string): void =>
        void problems.push({ store: label, record, kind: "damaged", checkpoints: [] });
      const ids = only === undefined ? await threadIdsOf(store, onDamage) : [only];
      for (const [i, threadId] of ids.entries()) {
        const onProgress = progress.ofEach("Verifying", i, ids.length);
        const found = await store.saver.verify(threadId, { signal, onProgress }).catch((error: unknown) => {
          // The application may have deleted it meanwhile.
          if (!hasCode(error, "thread_not_found")) throw error;
        });
        for (const problem of found?.problems ?? []) problems.push({ store: label, threadId, ...problem });
        threads++;
      }
      if (only === undefined) items += await verifyItems(store, call, onDamage);
    });
    const checked = `${plural(threads, "thread")} and ${plural(items, "item")}`;
    const verdict =
      problems.length > 0 ? `Found ${plural(problems.length, "problem")} in ${checked}.` : `No damage in ${checked}.`;
    print({ ok: problems.length === 0 && !stores.hasFailed, threads, items, problems }, () => [
      ...tableOf(problems, opened.length > 1),
      verdict,
    ]);
    if (problems.length > 0) warn("All checkpoints but those counted above can still be read.", EXIT.damaged);
  },
};
