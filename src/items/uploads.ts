import type { Row } from "../backend/backend.js";
import { now, uniqueId } from "../base/clock.js";
import { DamageError } from "../base/errors.js";
import { asCount, asList } from "../codec/cbor.js";
import { batchesOf, pagesOf, plainRow, type Records } from "../storage/storage.js";
import { bodyRange, positionOfUploadKey, uploadKey, UPLOADS } from "./keys.js";

// A body that does not fit one commit is written ahead, under a marker. The commit that makes its item visible expects
// the marker and removes it. So a body has an item or a marker at all times, and a crash hides no bytes.

/** An upload that has written nothing for this long has died. */
const UPLOAD_TIMEOUT_MS = 600_000;

function markerRow(position: number): Row {
  return plainRow(uploadKey(position), [now(), uniqueId()]);
}

/** Resolves to the marker as it now stands, or to `undefined` if it was not `marker` or was taken away meanwhile. */
export async function upload(
  records: Records,
  position: number,
  rows: readonly Row[],
  marker: Uint8Array | undefined,
): Promise<Uint8Array | undefined> {
  let value = marker;
  for (const batch of batchesOf(rows, records.backend, [markerRow(position)])) {
    const puts = await records.seal([markerRow(position), ...batch]);
    if (!(await records.commitInFormat({ expect: [{ key: uploadKey(position), value }], puts }))) return undefined;
    value = puts[0]?.value;
  }
  return value;
}

async function discard(records: Records, marker: Row): Promise<void> {
  const deleteRanges = [bodyRange(positionOfUploadKey(marker.key))];
  await records.commit({ expect: [marker], deleteRanges, deletes: [marker.key] });
}

/** Takes back an upload, unless its item has appeared. */
export async function cancelUpload(records: Records, position: number): Promise<void> {
  const key = uploadKey(position);
  const [value] = (await records.read([key])).values;
  if (value) await discard(records, { key, value });
}

export async function discardDeadUploads(records: Records): Promise<void> {
  for await (const page of pagesOf(records, UPLOADS)) {
    for (const marker of page) {
      const writtenAt = await records
        .decode(marker.key, marker.value, (wire) => asCount(asList(wire)[0]))
        .catch((error: unknown) => {
          // A damaged marker would stop every sweep. If its writer lives, that starts again.
          if (error instanceof DamageError) return 0;
          throw error;
        });
      if (now() - writtenAt > UPLOAD_TIMEOUT_MS) await discard(records, marker);
    }
  }
}
