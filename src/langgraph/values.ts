import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { CheckpointError, invalidArgument, messageOf, quote } from "../base/errors.js";
import { capture, type CaptureCache } from "../codec/capture.js";
import { asBytes } from "../codec/cbor.js";
import { type Data, equalData, fieldOf, Node, PendingValue } from "../codec/data.js";
import { captureFanOut } from "../codec/fan-out.js";
import { SERIALIZED } from "../codec/tags.js";
import type { TypeCodec } from "../codec/type-codec.js";
import { TypeRegistry } from "../codec/type-registry.js";
import { LANGCHAIN_CODECS } from "./codecs.js";
import { refuseOperators } from "./filters.js";

/**
 * A class of your own that should come back as itself.
 *
 * @example
 * const money: CustomType<Money, string> = {
 *   name: "Money",
 *   test: (value) => value instanceof Money,
 *   encode: (money) => money.toString(),
 *   decode: (text) => Money.parse(text),
 * };
 */
export interface CustomType<T = unknown, Encoded = unknown> {
  /** Stored with each value, so it must never change. */
  readonly name: string;
  /** Called for class instances, never for plain objects or arrays. */
  test(value: object): boolean;
  /** Returns anything that can be stored. */
  encode(value: T): Encoded;
  decode(encoded: Encoded): T;
}

function customCodecs(types: readonly CustomType[]): TypeCodec[] {
  if (!Array.isArray(types)) throw invalidArgument("types must be a list.");
  return types.map((type: CustomType, i) => {
    const complete = (["test", "encode", "decode"] as const).every((method) => typeof type?.[method] === "function");
    if (!complete || typeof type.name !== "string" || types.findIndex(({ name }) => name === type.name) !== i) {
      throw invalidArgument(`types[${i}] needs a name of its own, and the methods test, encode and decode.`);
    }
    return {
      tag: type.name,
      test: (value) => type.test(value),
      fields: (value) => ({ value: type.encode(value) }),
      build: ({ value }) => type.decode(value),
    };
  });
}

const serialized: TypeCodec = {
  tag: SERIALIZED,
  test: () => false,
  fields: () => ({}),
  build() {
    throw new CheckpointError("unknown_type", "A value was stored by a serde. Pass the same one as the serde option.");
  },
};

/** Converts live values to `Data` and back, with the built-in codecs or the user's serializer. */
export class ValueCodec {
  readonly #types: TypeRegistry;
  readonly #maxSize: number;
  readonly #serde: SerializerProtocol | undefined;
  readonly #custom: readonly CustomType[];

  constructor(maxSize: number, types: readonly CustomType[] = [], serde?: SerializerProtocol) {
    this.#types = new TypeRegistry([...LANGCHAIN_CODECS, serialized], customCodecs(types));
    this.#maxSize = maxSize;
    this.#serde = serde;
    this.#custom = types;
  }

  /** Whether this has the serializer and all the custom types of `other`, and so can read what `other` stored. */
  canRead(other: ValueCodec): boolean {
    return this.#serde === other.#serde && other.#custom.every((type) => this.#custom.includes(type));
  }

  /** What the `types` option makes of an instance that has no fields for JSON to find. */
  encodeCustom(instance: object): unknown {
    if (Object.keys(instance).length > 0 || "toJSON" in instance) return undefined;
    return this.#custom.find((type) => type.test(instance))?.encode(instance);
  }

  /** Copies a value synchronously, without the user's serializer. */
  capture(value: unknown, name: string, cache?: CaptureCache): Data {
    return capture(value, name, { types: this.#types, maxSize: this.#maxSize, cache });
  }

  revive(data: Data): unknown {
    return this.#types.revive(data);
  }

  /** Like `capture`, but with the user's serializer, if any. For channel values, writes and checkpoint metadata. */
  dump(value: unknown, name: string, cache?: CaptureCache): Data {
    const serde = this.#serde;
    if (!serde) return this.capture(value, name, cache);
    const serialize = async (): Promise<Data> => {
      // Bytes are copied first: a serializer may return the same array, after the caller has changed it.
      const [type, bytes] = await serde.dumpsTyped(value instanceof Uint8Array ? new Uint8Array(value) : value);
      const copy = typeof bytes === "string" ? bytes : new Uint8Array(bytes);
      return new Node(SERIALIZED, ["type", "bytes"], [String(type), copy]);
    };
    return new PendingValue(serialize());
  }

  /** Like `dump`, for the list of a step's Sends, which often all carry the same state. */
  dumpSends(sends: unknown, name: string, cache: CaptureCache): Data {
    if (this.#serde || !Array.isArray(sends)) return this.dump(sends, name, cache);
    return captureFanOut(sends, name, { types: this.#types, maxSize: this.#maxSize, cache });
  }

  /** The reverse of `dump`. It returns a list, so that a value with a `then` method is not awaited. */
  async load(list: readonly Data[]): Promise<unknown[]> {
    const serde = this.#serde;
    if (!serde) return list.map(this.#types.revive);
    const values: unknown[] = [];
    for (const data of list) {
      if (!(data instanceof Node && data.tag === SERIALIZED)) {
        values.push(this.revive(data));
        continue;
      }
      const type = fieldOf(data, "type") as string;
      const bytes = fieldOf(data, "bytes");
      try {
        values.push(await serde.loadsTyped(type, typeof bytes === "string" ? bytes : asBytes(bytes).slice()));
      } catch (cause) {
        const message = `The serde could not load a value of type ${quote(type)}: ${messageOf(cause)}`;
        throw new CheckpointError("unsupported_value", message, { cause });
      }
    }
    return values;
  }

  /** A predicate for objects that have every field of the filter, by deep equality. A dotted key is not a path. */
  matcher(filter: Record<string, unknown>): (fields: unknown) => boolean {
    for (const part of [filter, ...Object.values(filter)]) {
      if (typeof part === "object" && part !== null) refuseOperators(part, "It only tests fields for equality.");
    }
    const wanted = Object.entries(filter).map(([key, value]) => [key, this.capture(value, "filter")] as const);
    return (fields) =>
      wanted.every(([key, data]) => {
        const own = fields && Object.hasOwn(fields, key) ? (fields as Record<string, unknown>)[key] : undefined;
        return equalData(data, this.capture(own, key), true);
      });
  }
}
