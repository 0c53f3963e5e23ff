import { requireId } from "../../base/arguments.js";
import { now } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { DamageError, hasCode, inThread, invalidArgument, throwIfAborted } from "../../base/errors.js";
import { type LongOptions, type Tick, ticker } from "../../base/progress.js";
import { parseRecord } from "../../storage/rows.js";
import { isOutdated } from "../catalog/leftovers.js";
import type { Session } from "../session/session.js";
import { invalidExport, readArchive, writeArchive } from "./archive.js";
import { type DumpHeader, type DumpPage, dumpThread, parseDumpHeader } from "./dump.js";
import { restoreThread } from "./restore.js";

/** An export file, in any of the forms that it arrives in. */
export type ExportSource = ReadableStream<Uint8Array> | Blob | Uint8Array | ArrayBuffer;

async function headerOf(pages: AsyncGenerator<DumpPage>): Promise<DumpHeader> {
  const first = await pages.next();
  const page = first.done ? undefined : first.value;
  return { ...parseRecord("header", () => parseDumpHeader(page?.items[0])), origin: page?.origin };
}

/** Copies a thread within a store or to another, and resolves to the number of its checkpoints. */
export function copyThread(source: Session, from: string, target: Session, to: string, tick: Tick): Promise<number> {
  // A prune of the source makes the dump stale, and the copy then starts again.
  return target.retrying(to, async () => {
    const pages = dumpThread(source, from);
    const header = await headerOf(pages);
    // In another store it is the same thread, and keeps its age. A copy within one store is a new thread.
    if (source !== target) return restoreThread(target, to, { ...header, origin: undefined }, pages, tick, false);
    header.head.activity.createdAt = now();
    return restoreThread(target, to, header, pages, tick, false).catch(async (error: unknown) => {
      // Whatever removes something from the source also discards the unfinished copies of it.
      throw hasCode(error, "conflict") && (await isOutdated(source.records, header.origin)) ? new StaleError() : error;
    });
  });
}

/** Any error fails the stream. */
export function exportThread(
  session: Session,
  threadIdOf: () => string,
  options: LongOptions,
): ReadableStream<Uint8Array> {
  const file = writeArchive(
    (async function* (): AsyncGenerator<DumpPage> {
      const threadId = threadIdOf();
      await session.drained(threadId);
      try {
        const tick = ticker(options);
        for await (const page of dumpThread(session, threadId)) {
          tick(page.items.length);
          yield page;
        }
      } catch (error) {
        throw inThread(error, threadId);
      }
    })(),
  );
  return new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await file.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    async cancel() {
      await file.return(undefined);
    },
  });
}

function streamOf(source: ExportSource): ReadableStream<Uint8Array> {
  const isBytes = source instanceof ArrayBuffer || ArrayBuffer.isView(source);
  const input = (isBytes ? new Blob([source as ArrayBuffer]) : source) as Partial<Blob & ReadableStream> | undefined;
  const stream = typeof input?.stream === "function" ? input.stream() : input;
  if (typeof stream?.getReader === "function" && !stream.locked) return stream as ReadableStream<Uint8Array>;
  throw invalidArgument("importThread takes a Blob, bytes, or a ReadableStream that nothing else is reading.");
}

/** Resolves to the id of the new thread. */
export async function importThread(
  session: Session,
  source: ExportSource,
  target: string | undefined,
  options: LongOptions,
): Promise<string> {
  const tick = ticker(options);
  const reader = streamOf(source).getReader();
  const cancel = (): void => void reader.cancel().catch(() => {});
  // A stream that has stalled must not outlast the signal.
  options.signal?.addEventListener("abort", cancel);
  const pages = readArchive(async () => {
    const { value } = await reader.read();
    throwIfAborted(options.signal);
    return value;
  });
  let threadId = target;
  try {
    const header = await headerOf(pages);
    threadId ??= requireId(header.threadId, "The file's thread id");
    await restoreThread(session, threadId, header, pages, tick, true);
    return threadId;
  } catch (error) {
    const inFile = error instanceof DamageError && !isStoreKey(error.key);
    const named = inFile ? invalidExport(`is damaged: a record ${error.problem}`, error) : error;
    throw threadId === undefined ? named : inThread(named, threadId);
  } finally {
    options.signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

/** An import reads only the format record and the target's head from the store. Any other damage is the file's. */
function isStoreKey(key: string): boolean {
  return /^[fh] /.test(key);
}
