import { retryIfStale } from "../../base/conflict.js";
import type { CaptureCache } from "../../codec/capture.js";
import { type Data, isPending, Node, resolvePending } from "../../codec/data.js";
import { LIST, RECORD } from "../../codec/tags.js";
import { loadTuple } from "../../langgraph/tuples.js";
import type { ValueCodec } from "../../langgraph/values.js";
import { stateOf } from "../../pregel/index.js";
import { type BaseFields, type Batch, DeltaDecoder, readBatches, UNAVAILABLE } from "../../runs/index.js";
import { parseRecord } from "../../storage/rows.js";
import { type Head, readTuple, type Tuple } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import { ANY_CHECKPOINT, Drafts } from "./drafts.js";
import { type Chunk, eventId } from "./events.js";

/** What a log holds for each event. */
export interface Entry extends Chunk {
  /** The root checkpoint that the event's step follows. */
  readonly at: string | undefined;
}

/** The channels of a root checkpoint, which a segment of a log is stored as differences from. */
export async function baseFieldsOf(context: RunContext, stored: Tuple | undefined): Promise<BaseFields> {
  if (!stored || stored.replayed.length === 0) return stored?.values ?? [];
  // A DeltaChannel has no value in the checkpoint, so the graph must rebuild it.
  const { graph, saver, values, threadId } = context;
  const tuple = await loadTuple(values, threadId, { ...stored, writes: [] });
  const state = await stateOf(graph, threadId, tuple, saver);
  const rebuilt = stored.replayed.map(
    async (channel) => [channel, await captureEvent(values, state.values[channel])] as const,
  );
  return [...stored.values, ...(await Promise.all(rebuilt))];
}

/** An event may hold anything that a node emits. What cannot be stored is left out, so that it does not fail the run. */
export function captureEvent(
  values: ValueCodec,
  value: unknown,
  cache?: CaptureCache,
  onLoss?: () => void,
): Promise<Data> | Data {
  const lenient = (part: unknown, ancestors: readonly unknown[]): Data => {
    try {
      return values.capture(part, "event", cache);
    } catch {
      onLoss?.();
      if (typeof part !== "object" || part === null || ancestors.includes(part) || ancestors.length > MAX_SALVAGE_DEPTH)
        return undefined;
      const inner = (child: unknown): Data => lenient(child, [...ancestors, part]);
      if (Array.isArray(part)) return new Node(LIST, undefined, part.map(inner));
      if (Object.getPrototypeOf(part) !== Object.prototype) return undefined;
      // It may be there to hide a field.
      const { toJSON } = part as { toJSON?: () => unknown };
      if (typeof toJSON === "function") return inner(toJSON.call(part));
      return new Node(RECORD, Object.keys(part), Object.values(part).map(inner));
    }
  };
  const data = lenient(value, []);
  return isPending(data) ? resolvePending(data) : data;
}

const MAX_SALVAGE_DEPTH = 8;

/** Reads a log from the store, in order. */
export class StoredLog {
  /** The next row to read. */
  row = 0;
  /** The id of the last event that was read. */
  lastId = "";
  /** As of the last read. `head` is absent if the thread is. */
  head: Head | undefined;
  /** Whether an event was left out, because a prune has taken the state that it refers to. */
  lacksState = false;
  readonly #context: RunContext;
  readonly #log: number;
  #incarnation: string | undefined;
  #segment: { readonly number: number; readonly decoder: DeltaDecoder } | undefined;

  constructor(context: RunContext, log: number, incarnation?: string) {
    this.#incarnation = incarnation;
    this.#context = context;
    this.#log = log;
  }

  /** Yields the entries that have been stored since the last call, leaving out those up to `after`. */
  async *read(after = ""): AsyncGenerator<[id: string, entry: Entry]> {
    const { threads, threadId, values } = this.#context;
    for (let more = true; more; ) {
      const found = await readBatches(threads, threadId, this.#log, this.row);
      // A thread that was deleted and begun again numbers its logs from the start.
      this.#incarnation ??= found?.head.incarnation;
      const page = found?.head.incarnation === this.#incarnation ? found : undefined;
      for (const batch of page?.batches ?? []) {
        const decoder = await this.#decoderFor(batch);
        for (const [i, wire] of batch.events.entries()) {
          const data = parseRecord("the event log", () => decoder.decode(wire));
          this.lastId = eventId(this.#log, batch.segment, batch.first + i);
          if (data === UNAVAILABLE) this.lacksState = true;
          else if (this.lastId > after) yield [this.lastId, values.revive(data) as Entry];
        }
      }
      this.row = page?.next ?? this.row;
      this.head = page?.head;
      more = page?.more ?? false;
    }
  }

  /** Reads the rest of the log, and returns the messages that were being streamed at its end. */
  async readDrafts(): Promise<Drafts> {
    const drafts = new Drafts();
    for await (const [, entry] of this.read()) observeEntry(drafts, entry);
    return drafts;
  }

  async #decoderFor({ segment, base }: Batch): Promise<DeltaDecoder> {
    if (this.#segment?.number === segment) return this.#segment.decoder;
    const { threads, threadId } = this.#context;
    const fields = await retryIfStale(async () => {
      const stored =
        base === undefined ? undefined : await threads.read(threadId, (snapshot) => readTuple(snapshot, "", base));
      return baseFieldsOf(this.#context, stored);
    });
    this.#segment = { number: segment, decoder: new DeltaDecoder(fields) };
    return this.#segment.decoder;
  }
}

export function observeEntry(drafts: Drafts, { namespace, mode, data, at }: Entry): void {
  const endsStep = at === ANY_CHECKPOINT && mode === "values" && namespace.length === 0;
  if (mode === "restart") drafts.restart(namespace.join("|"));
  else if (endsStep) drafts.clear();
  else if (mode === "messages") drafts.observe(data, at, namespace);
}
