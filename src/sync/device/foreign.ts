import { retryIfStale, StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { readItemSides, versionKey, versionRow } from "../../items/index.js";
import { pagesOf } from "../../storage/paging.js";
import { FOREIGN } from "../../threads/index.js";
import { digestOf, linkKey, markForeign, type Session, sameVersion } from "../../threads/replication/index.js";
import { readRunSide } from "../run-state.js";
import { MARKS } from "../subject.js";
import { decodeLink } from "./links.js";

async function markThread(session: Session, hubId: string, threadId: string): Promise<void> {
  const side = await readRunSide(session, { hubId, threadId, keys: [linkKey(threadId)] });
  const { tip, digest } = await decodeLink(session.records, threadId, side.values[0]);
  const { live } = side;
  if (!live || !sameVersion(live.tip, tip) || digestOf(live.fields) !== digest) await markForeign(side);
}

async function markItem({ records }: Session, path: string): Promise<void> {
  const [{ version, item, bytes } = {}] = await readItemSides(records, [path], [path], 1);
  if (!version) return;
  const key = versionKey(path);
  const edits =
    item === null
      ? { deletes: [key] }
      : { puts: await records.seal([versionRow(path, { ...version, stamp: FOREIGN })]) };
  if (!(await records.commitInFormat({ expect: [{ key, value: bytes }], ...edits }))) throw new StaleError();
}

/** Marks all unsent changes as foreign. Another user may have made them before any request showed who was signed in. */
export async function markUnsent(session: Session, hubId: string): Promise<void> {
  for await (const page of pagesOf(session.records, MARKS.range)) {
    for (const { threadId, path } of page.map(({ key }) => MARKS.subjectOf(key))) {
      await unlessDamaged(
        retryIfStale(() => (threadId === undefined ? markItem(session, path) : markThread(session, hubId, threadId))),
      );
    }
  }
}
