import { equalBytes } from "../base/bytes.js";
import { CheckpointError, messageOf, quote } from "../base/errors.js";
import { BUILTIN_KINDS } from "./builtins.js";
import { type Data, Node } from "./data.js";
import { Bytes, type Fields, type Kind, setOwn } from "./kind.js";
import { LIST, RECORD, type Tag } from "./tags.js";

/** The closed list of types that a saver revives, and the two hot loops over them: compare and revive. */
export class Types {
  readonly #kinds: readonly Kind[];
  readonly #byTag = new Map<Tag, Kind>();
  readonly #byPrototype = new Map<object | null, Kind>();
  readonly #custom: readonly Kind[];

  /** A user's kinds are asked first, since their classes may extend one of the others. */
  constructor(kinds: readonly Kind[] = [], custom: readonly Kind[] = []) {
    this.#kinds = [...kinds, ...BUILTIN_KINDS];
    this.#custom = custom;
    for (const kind of [...this.#kinds, ...custom]) {
      this.#byTag.set(kind.tag, kind);
      if (kind.prototype !== undefined) this.#byPrototype.set(kind.prototype, kind);
    }
  }

  /** The kind of an object that is neither an array nor plain. */
  kindOf(value: object, prototype: object | null): Kind | undefined {
    const exact = this.#byPrototype.get(prototype);
    if (exact) return exact;
    return this.#custom.find((kind) => kind.test(value)) ?? this.#kinds.find((kind) => kind.test(value));
  }

  /** Whether a live value still is what `data` holds. It allocates next to nothing, and may err towards `false`. */
  readonly matches = (value: unknown, data: Data): boolean => {
    // First, since it settles a string by its pointer, where `typeof` would fetch it from memory.
    if (Object.is(value, data)) return true;
    if (typeof value !== "object" || value === null) return false;
    if (!(data instanceof Node)) {
      return value instanceof Bytes && data instanceof Uint8Array && equalBytes(value.view, data);
    }
    const { tag, values } = data;
    if (Array.isArray(value)) {
      if (tag !== LIST || value.length !== values.length) return false;
      for (let i = 0; i < values.length; i++) if (!this.matches(value[i], values[i])) return false;
      return true;
    }
    const prototype: object | null = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return tag === RECORD && this.#matchesFields(value as Fields, data);
    const kind = this.kindOf(value, prototype);
    if (kind?.tag !== tag) return false;
    return kind.matches ? kind.matches(value, data, this.matches) : this.#matchesFields(kind.fields(value), data);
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
    const kind = tag === RECORD ? undefined : this.#byTag.get(tag);
    try {
      if (kind?.revive) return kind.revive(data, this.revive);
      const fields: Fields = {};
      for (let i = 0; i < keys.length; i++) setOwn(fields, keys[i] as string, this.revive(values[i]));
      if (tag === RECORD) return fields;
      if (!kind?.build) throw unknownType(tag);
      return kind.build(fields);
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
