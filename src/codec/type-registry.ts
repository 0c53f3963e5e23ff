import { equalBytes } from "../base/bytes.js";
import { CheckpointError, messageOf, quote } from "../base/errors.js";
import { BUILTIN_CODECS } from "./builtins.js";
import { type Data, Node } from "./data.js";
import { LIST, RECORD, type Tag } from "./tags.js";
import { type Fields, RawBytes, setOwn, type TypeCodec } from "./type-codec.js";

/** The allowlist of types that a saver stores. It compares live values with stored data, and revives stored data. */
export class TypeRegistry {
  readonly #codecs: readonly TypeCodec[];
  readonly #byTag = new Map<Tag, TypeCodec>();
  readonly #byPrototype = new Map<object | null, TypeCodec>();
  readonly #custom: readonly TypeCodec[];

  /** Custom codecs are tested first, since a user's class may extend a built-in one. */
  constructor(codecs: readonly TypeCodec[] = [], custom: readonly TypeCodec[] = []) {
    this.#codecs = [...codecs, ...BUILTIN_CODECS];
    this.#custom = custom;
    for (const codec of [...this.#codecs, ...custom]) {
      this.#byTag.set(codec.tag, codec);
      if (codec.prototype !== undefined) this.#byPrototype.set(codec.prototype, codec);
    }
  }

  /** The codec for an object that is neither an array nor plain. */
  codecFor(value: object, prototype: object | null): TypeCodec | undefined {
    const exact = this.#byPrototype.get(prototype);
    if (exact) return exact;
    return this.#custom.find((codec) => codec.test(value)) ?? this.#codecs.find((codec) => codec.test(value));
  }

  /** Whether a live value still equals `data`. It allocates almost nothing, and may return a false negative. */
  readonly matches = (value: unknown, data: Data): boolean => {
    // This comes first: it compares an unchanged string by pointer, while `typeof` would load it from memory.
    if (Object.is(value, data)) return true;
    if (typeof value !== "object" || value === null) return false;
    if (!(data instanceof Node)) {
      return value instanceof RawBytes && data instanceof Uint8Array && equalBytes(value.view, data);
    }
    const { tag, values } = data;
    if (Array.isArray(value)) {
      if (tag !== LIST || value.length !== values.length) return false;
      for (let i = 0; i < values.length; i++) if (!this.matches(value[i], values[i])) return false;
      return true;
    }
    const prototype: object | null = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return tag === RECORD && this.#matchesFields(value as Fields, data);
    const codec = this.codecFor(value, prototype);
    if (codec?.tag !== tag) return false;
    return codec.matches ? codec.matches(value, data, this.matches) : this.#matchesFields(codec.fields(value), data);
  };

  #matchesFields(fields: Fields, { keys = [], values }: Node): boolean {
    let i = 0;
    for (const key in fields) if (key !== keys[i] || !this.matches(fields[key], values[i++])) return false;
    return i === keys.length;
  }

  /** Makes a live value that shares no mutable object with the data, or with any other call's result. */
  readonly revive = (data: Data): unknown => {
    if (!(data instanceof Node)) return data;
    const { tag, keys, values } = data;
    if (!keys) return values.map(this.revive);
    const codec = tag === RECORD ? undefined : this.#byTag.get(tag);
    try {
      if (codec?.revive) return codec.revive(data, this.revive);
      const fields: Fields = {};
      for (let i = 0; i < keys.length; i++) setOwn(fields, keys[i] as string, this.revive(values[i]));
      if (tag === RECORD) return fields;
      if (!codec?.build) throw unknownType(tag);
      return codec.build(fields);
    } catch (cause) {
      if (cause instanceof CheckpointError) throw cause;
      const message = `A stored value of type ${quote(String(tag))} cannot be revived: ${messageOf(cause)}`;
      throw new CheckpointError("unsupported_value", message, { cause });
    }
  };
}

function unknownType(tag: Tag): CheckpointError {
  return typeof tag === "string"
    ? new CheckpointError("unknown_type", `A stored value has the type ${quote(tag)}. Add it to the types option.`)
    : new CheckpointError("newer_format", `A stored value has the unknown type ${tag}. Update this package.`);
}
