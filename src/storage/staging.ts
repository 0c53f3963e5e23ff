import type { KeyRange, Row } from "../backend/backend.js";
import { equalBytes } from "../base/bytes.js";
import { now, uniqueId } from "../base/clock.js";
import { unlessDamaged } from "../base/errors.js";
import { asList, type Wire } from "../codec/cbor.js";
import { batchesOf } from "./budget.js";
import { pagesOf } from "./paging.js";
import { RecordStore } from "./record-store.js";
import { plainRow } from "./rows.js";

// Rows that do not fit one commit are uploaded ahead, under a marker. The commit that makes them visible expects the
// marker and removes it. So they always have an owner or a marker, and a crash leaks no space.

/** An upload that has written nothing for this long has died. */
const UPLOAD_TIMEOUT_MS = 600_000;

/** Where one kind of upload keeps its markers, and how a marker's key leads to its rows. */
export interface StagingArea {
  readonly markers: KeyRange;
  rangesOf(markerKey: string): readonly KeyRange[];
}

export class StagedUpload {
  readonly key: string;
  /** The marker's stored value, which changes with each commit of the upload. */
  marker: Uint8Array | undefined;
  readonly #records: RecordStore;
  readonly #area: StagingArea;
  readonly #label: readonly Wire[];
  #buffered: readonly Row[] = [];

  /** `label` is kept in the marker, for whoever finds the upload later. */
  constructor(records: RecordStore, area: StagingArea, markerKey: string, label: readonly Wire[] = []) {
    this.#label = label;
    this.key = markerKey;
    this.#records = records;
    this.#area = area;
  }

  /**
   * Takes unsealed rows, and resolves to `false` if someone has discarded the upload. Until the `last` call it writes
   * only full commits, since D1 allows a request few of them.
   */
  async write(rows: readonly Row[], last: boolean): Promise<boolean> {
    const { key } = this;
    const records = this.#records;
    const nextMarker = (): Row => plainRow(key, [now(), uniqueId(), ...this.#label]);
    const batches = batchesOf([...this.#buffered, ...rows], records.backend.limits, [nextMarker()]);
    // Copied, since a chunk is a view that would keep all of its record in memory.
    this.#buffered = last
      ? []
      : (batches.pop() ?? []).map(({ key, value }) => ({ key, value: value.byteOffset ? value.slice() : value }));
    for (const batch of batches) {
      const puts = await records.seal([nextMarker(), ...batch]);
      // With the marker unchanged, the commit lost only to a change of the format record, which the read picks up.
      while (!(await records.commitInFormat({ expect: [{ key, value: this.marker }], puts }))) {
        if (!equalBytes((await records.read([key])).values[0], this.marker)) return false;
      }
      this.marker = puts[0]?.value;
    }
    return true;
  }

  /** Removes the rows, unless they have been published. If this fails too, `discardDeadUploads` finds them later. */
  async cancel(): Promise<void> {
    try {
      const [value] = (await this.#records.read([this.key])).values;
      if (value) await discardUpload(this.#records, this.#area, { key: this.key, value });
    } catch {}
  }
}

/** Removes an unfinished upload. Resolves to `false` if it has written since this marker was read. */
export function discardUpload(records: RecordStore, area: StagingArea, marker: Row): Promise<boolean> {
  return records.commit({ expect: [marker], deleteRanges: area.rangesOf(marker.key), deletes: [marker.key] });
}

/** Removes the uploads that have died, and those that `isObsolete` picks by their marker's key and label. */
export async function discardDeadUploads(
  records: RecordStore,
  area: StagingArea,
  isObsolete?: (markerKey: string, label: readonly Wire[]) => Promise<boolean>,
): Promise<void> {
  for await (const page of pagesOf(records, area.markers)) {
    for (const marker of page) {
      // A damaged marker counts as dead: otherwise it would stop every sweep.
      const [writtenAt, , ...label] = (await unlessDamaged(records.decode(marker.key, marker.value, asList))) ?? [];
      const isAlive = now() - Number(writtenAt) <= UPLOAD_TIMEOUT_MS;
      if (!isAlive || (await isObsolete?.(marker.key, label))) await discardUpload(records, area, marker);
    }
  }
}
