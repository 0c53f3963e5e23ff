import type { Row } from "../../backend/backend.js";
import { encodeKey, ordinal, prefixRange } from "../../backend/keys.js";
import { now } from "../../base/clock.js";
import { retryIfStale, StaleError } from "../../base/conflict.js";
import { CheckpointError } from "../../base/errors.js";
import { asCount, asList } from "../../codec/cbor.js";
import { ENVELOPE_BYTES } from "../../storage/envelope.js";
import { PREFIX } from "../../storage/keyspace.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";

/** It must fit one row, and its settings must fit a run. */
const MAX_BYTES = 60_000;
const PAGE_ASSISTANTS = 100;

type Fields = Record<string, unknown>;

/** What a client sets, and what each version keeps. */
export interface AssistantSettings {
  readonly graph_id: string;
  readonly name: string;
  readonly description?: string | null;
  readonly config: Fields;
  readonly context: Fields;
  readonly metadata: Fields;
}

/** An assistant or one of its versions, as the API shows it. */
export interface Assistant extends AssistantSettings {
  readonly assistant_id: string;
  readonly version: number;
  readonly created_at: string;
  readonly updated_at: string;
}

interface Stored {
  readonly assistant: Assistant;
  /** The number of its newest version, which need not be the current one. */
  readonly newest: number;
  readonly bytes: Uint8Array;
}

const currentKey = (...id: [] | [string]): string => encodeKey(PREFIX.assistant, "a", ...id);
const versionKey = (id: string, ...version: [] | [number]): string =>
  encodeKey(PREFIX.assistant, "v", id, ...version.map(ordinal));

/** The assistants that clients have made. Each has a row for what it is now, and one for each version. */
export class AssistantStore {
  readonly #records: RecordStore;

  constructor(records: RecordStore) {
    this.#records = records;
  }

  async get(id: string): Promise<Assistant | undefined> {
    return (await this.#read(currentKey(id)))?.assistant;
  }

  list(): AsyncGenerator<Assistant> {
    return this.#scan(currentKey());
  }

  /** The newest first. */
  versions(id: string): AsyncGenerator<Assistant> {
    return this.#scan(versionKey(id));
  }

  /** Resolves to the new assistant, or to the one that has this id already. */
  create(id: string, settings: AssistantSettings): Promise<{ assistant: Assistant; isNew: boolean }> {
    return retryIfStale(async () => {
      const existing = await this.get(id);
      if (existing) return { assistant: existing, isNew: false };
      const time = new Date(now()).toISOString();
      const assistant = { assistant_id: id, ...settings, version: 1, created_at: time, updated_at: time };
      return { assistant: await this.#write(undefined, assistant), isNew: true };
    });
  }

  /** Adds a version, and makes it the current one. */
  update(id: string, change: (current: Assistant) => AssistantSettings): Promise<Assistant | undefined> {
    return retryIfStale(async () => {
      const stored = await this.#read(currentKey(id));
      if (!stored) return undefined;
      return this.#write(stored, { ...stored.assistant, ...change(stored.assistant), version: stored.newest + 1 });
    });
  }

  /** Resolves to `undefined` if there is no such version. */
  setVersion(id: string, version: number): Promise<Assistant | undefined> {
    return retryIfStale(async () => {
      const [stored, chosen] = [await this.#read(currentKey(id)), await this.#read(versionKey(id, version))];
      return stored && chosen && this.#write(stored, { ...chosen.assistant, created_at: stored.assistant.created_at });
    });
  }

  async delete(id: string): Promise<void> {
    await this.#records.commit({ deletes: [currentKey(id)], deleteRanges: [prefixRange(versionKey(id))] });
  }

  async #write(before: Stored | undefined, changed: Assistant): Promise<Assistant> {
    const records = this.#records;
    const assistant = before ? { ...changed, updated_at: new Date(now()).toISOString() } : changed;
    const { assistant_id: id, version, updated_at } = assistant;
    const newest = Math.max(version, before?.newest ?? 0);
    const rowOf = (key: string, fields: Assistant): Row => plainRow(key, [JSON.stringify(fields), newest]);
    const current = rowOf(currentKey(id), assistant);
    const limit = Math.min(MAX_BYTES, records.backend.limits.valueBytes - ENVELOPE_BYTES);
    if (current.value.length > limit)
      throw new CheckpointError("limit_exceeded", `An assistant may take ${limit} bytes.`);
    const added =
      newest === before?.newest ? [] : [rowOf(versionKey(id, version), { ...assistant, created_at: updated_at })];
    const puts = await records.seal([current, ...added]);
    if (!(await records.commitInFormat({ expect: [{ key: current.key, value: before?.bytes }], puts })))
      throw new StaleError();
    return assistant;
  }

  async #read(key: string): Promise<Stored | undefined> {
    const [value] = (await this.#records.read([key])).values;
    return value && this.#decode({ key, value });
  }

  async *#scan(prefix: string): AsyncGenerator<Assistant> {
    for await (const page of pagesOf(this.#records, prefixRange(prefix), { limit: PAGE_ASSISTANTS, reverse: true }))
      for (const row of page) yield (await this.#decode(row)).assistant;
  }

  #decode({ key, value }: Row): Promise<Stored> {
    return this.#records.decode(key, value, (wire) => {
      const [json, newest] = asList(wire);
      return { assistant: JSON.parse(json as string) as Assistant, newest: asCount(newest), bytes: value };
    });
  }
}
