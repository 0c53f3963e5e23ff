import type { Row } from "../../backend/backend.js";
import { CheckpointError, DamageError, MISSING } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { tooLarge } from "../../codec/capture.js";
import { asList, asText, encodeCbor, type Wire } from "../../codec/cbor.js";
import { MAX_FAN_OUT } from "../../codec/fan-out.js";
import { splitRecord } from "../../storage/chunks.js";
import { parseRecord } from "../../storage/rows.js";
import { discardUpload, StagedUpload } from "../../storage/staging.js";
import { metadataRow } from "../catalog/catalog.js";
import { Ledger } from "../integrity/ledger.js";
import { copyHead, type Head } from "../schema/head.js";
import { positionOfKey, ThreadKeys } from "../schema/keys.js";
import { orderRow } from "../schema/records.js";
import { readStagingMarkers, stagingKey, THREAD_STAGING } from "../schema/staging.js";
import { Session } from "../session/session.js";
import { readHead } from "../session/snapshot.js";
import { type DumpHeader, type DumpPage, release } from "./dump.js";
import { SizeCheck } from "./sizes.js";

function cancelled(): CheckpointError {
  return new CheckpointError("conflict", "It was deleted or created by another call while this one wrote it.");
}

function exists(): CheckpointError {
  return new CheckpointError("thread_exists", "It exists already. Choose another id, or delete it first.");
}

/**
 * Makes a new thread from a dump, and resolves to the number of its checkpoints. Nothing of it is visible until its
 * last commit, which needs the id to be free. Only a file can be forged, so only its reads must be in proportion to it.
 */
export async function restoreThread(
  session: Session,
  threadId: string,
  header: DumpHeader,
  pages: AsyncIterable<DumpPage>,
  tick: Tick,
  isFile: boolean,
): Promise<number> {
  const { records, maxSize } = session;
  const { largestValue } = header.head.blobs;
  if (largestValue > MAX_FAN_OUT * maxSize) throw tooLarge("One of its values", maxSize);
  const metadata = metadataRow(records, threadId, header.metadata);
  if ((await readHead(records, session.cache.of(threadId))).head?.commits) throw exists();

  const head = copyHead(header.head);
  const keys = new ThreadKeys(head.incarnation);
  const ledger = new Ledger(keys, header.head);
  const sizes = isFile || largestValue > maxSize ? new SizeCheck(maxSize, largestValue, maxSize) : undefined;
  const upload = new StagedUpload(records, THREAD_STAGING, stagingKey(threadId, head.incarnation), header.origin);
  const place = { limits: records.backend.limits, keys, position: () => head.blobs.next++ };
  const rowsOfItem = (item: Wire, body: Uint8Array | undefined): Row[] => {
    const [key, wire] = parseRecord("", () => [keys.absolute(asText(asList(item)[0])), asList(item)[1]] as const);
    const { checkpoint, writes } = ledger.add(key, wire);
    const record = checkpoint ?? writes;
    parseRecord(key, () => (record ? sizes?.addRecord(record) : sizes?.addBlob(positionOfKey(key), wire)));
    const rows = splitRecord(key, body ?? encodeCbor(wire), place);
    return checkpoint?.rank.offset ? [...rows, orderRow(keys, checkpoint)] : rows;
  };
  const takeRows = (page: DumpPage): Row[] => {
    const { items, lastBody } = page;
    // The rows are all that the upload needs, and a decoded record can be as large again.
    release(page);
    return items.flatMap((item, i) => rowsOfItem(item, i + 1 === items.length ? lastBody : undefined));
  };
  try {
    for await (const page of pages) {
      const count = page.items.length;
      if (!(await upload.write(takeRows(page), false))) throw cancelled();
      tick(count);
    }
    for (const key of ledger.missing()) throw new DamageError(key, MISSING);
    parseRecord("", () => (isFile ? sizes?.check() : sizes?.bytesNeeded()));
    if (!(await upload.write([], true))) throw cancelled();
    head.commits++;
    head.history.topRank = ledger.topRank;
    head.history.count = ledger.checkpoints;
    await publish(session, threadId, head, metadata, upload);
  } catch (error) {
    await upload.cancel();
    throw error;
  }
  return ledger.checkpoints;
}

async function publish(
  session: Session,
  threadId: string,
  head: Head,
  metadata: Row,
  upload: StagedUpload,
): Promise<void> {
  const { records } = session;
  let others: Row[] = [];
  await session.mutate(threadId, async (tx) => {
    const found = tx.snapshot?.head;
    // An earlier attempt took effect, although it seemed to fail.
    if (found?.incarnation === head.incarnation) return tx.abandon();
    // A head without a complete commit is left over from a large put that failed, and can be replaced.
    if (found?.commits) throw exists();
    const markers = await readStagingMarkers(records, threadId);
    others = markers.filter(({ key }) => key !== upload.key);
    if (upload.marker) {
      if (others.length === markers.length) throw cancelled();
      tx.expect(upload.key, upload.marker);
      tx.delete(upload.key);
    }
    Object.assign(tx.head, copyHead(head));
    tx.putRow(metadata);
    tx.touch("start");
  });
  // Other uploads to this id can no longer succeed. The thread stands whether or not they can be cleared now.
  for (const other of others) await discardUpload(records, THREAD_STAGING, other).catch(() => {});
}
