import { asBytes, malformed } from "./cbor.js";
import { PendingValue } from "./data.js";
import { brandOf, type Fields, RawBytes, setOwn, type TypeCodec } from "./type-codec.js";
import * as tags from "./tags.js";

function builtin<T extends object>(
  tag: number,
  brand: string,
  fields: (value: T) => Fields,
  build: (fields: Fields) => T,
): TypeCodec<T> {
  return { tag, test: (value) => brandOf(value) === brand, fields, build };
}

function copyBuffer(bytes: unknown): ArrayBuffer {
  return new Uint8Array(asBytes(bytes)).buffer;
}

/** In the order of their tags. */
const VIEW_NAMES = ["Uint8", "Int8", "Uint8Clamped", "Uint16", "Int16", "Uint32", "Int32", "Float32", "Float64"]
  .concat("BigUint64", "BigInt64", "Float16")
  .map((name) => `${name}Array`)
  .concat("DataView");

function globalClass<Argument, T>(name: string): new (argument: Argument) => T {
  return (globalThis as Fields)[name] as new (
    argument: Argument,
  ) => T;
}

const views = VIEW_NAMES.map((name, index) =>
  builtin<ArrayBufferView>(
    tags.FIRST_VIEW + index,
    name,
    (view) => ({ bytes: new RawBytes(new Uint8Array(view.buffer, view.byteOffset, view.byteLength)) }),
    ({ bytes }) => new (globalClass<ArrayBuffer, ArrayBufferView>(name))(copyBuffer(bytes)),
  ),
);

/** A Blob cannot change, so each is read once. */
const blobContents = new WeakMap<Blob, RawBytes | PendingValue>();

function contentOf(blob: Blob): RawBytes | PendingValue {
  const known = blobContents.get(blob);
  if (known) return known;
  const read = async (): Promise<Uint8Array> => {
    try {
      const bytes = new Uint8Array(await blob.arrayBuffer());
      blobContents.set(blob, new RawBytes(bytes, true));
      return bytes;
    } catch (error) {
      blobContents.delete(blob);
      throw error;
    }
  };
  const pending = new PendingValue(read());
  blobContents.set(blob, pending);
  return pending;
}

function withContent<T extends Blob>(bytes: unknown, make: (parts: Uint8Array<ArrayBuffer>[]) => T): T {
  const blob = make([asBytes(bytes) as Uint8Array<ArrayBuffer>]);
  blobContents.set(blob, new RawBytes(asBytes(bytes), true));
  return blob;
}

const ERROR_CLASSES = [TypeError, RangeError, SyntaxError, ReferenceError, EvalError, URIError];

const error: TypeCodec<Error> = {
  tag: tags.ERROR,
  test: (value) => value instanceof Error || brandOf(value) === "Error",
  fields(value) {
    // Non-enumerable fields are stored separately, so that they are revived as non-enumerable.
    const hidden: Fields = {};
    for (const key of ["name", "message", "stack", "cause", "errors"]) {
      if (key in value && !Object.prototype.propertyIsEnumerable.call(value, key)) hidden[key] = value[key as "name"];
    }
    return { hidden, own: { ...(value as object) } };
  },
  build(fields) {
    const hidden = fields.hidden as Fields;
    const Class = ERROR_CLASSES.find((type) => type.name === hidden.name) ?? Error;
    const revived = hidden.name === AggregateError.name ? new AggregateError([]) : new Class();
    delete revived.stack;
    for (const [key, value] of Object.entries(hidden)) {
      Object.defineProperty(revived, key, { value, writable: true, configurable: true });
    }
    for (const [key, value] of Object.entries(fields.own as Fields)) setOwn(revived, key, value);
    return revived;
  },
};

export const BUILTIN_CODECS: readonly TypeCodec[] = [
  {
    tag: tags.NULL_PROTOTYPE_RECORD,
    prototype: null,
    test: () => false,
    fields: (value) => value as Fields,
    build: (fields) => Object.setPrototypeOf(fields, null),
  },
  error,
  builtin<Date>(
    tags.DATE,
    "Date",
    (date) => ({ value: date.getTime() }),
    ({ value }) => new Date(value as number),
  ),
  builtin<RegExp>(
    tags.REGEXP,
    "RegExp",
    ({ source, flags, lastIndex }) => ({ source, flags, lastIndex }),
    ({ source, flags, lastIndex }) => Object.assign(new RegExp(source as string, flags as string), { lastIndex }),
  ),
  builtin<URL>(
    tags.WEB_URL,
    "URL",
    (url) => ({ value: url.href }),
    ({ value }) => new URL(value as string),
  ),
  builtin<Map<unknown, unknown>>(
    tags.MAP,
    "Map",
    (map) => ({ value: [...map] }),
    ({ value }) => new Map(Array.isArray(value) ? value : malformed()),
  ),
  builtin<Set<unknown>>(
    tags.SET,
    "Set",
    (set) => ({ value: [...set] }),
    ({ value }) => new Set(Array.isArray(value) ? value : malformed()),
  ),
  builtin<ArrayBuffer>(
    tags.ARRAY_BUFFER,
    "ArrayBuffer",
    (buffer) => ({ bytes: new RawBytes(new Uint8Array(buffer)) }),
    ({ bytes }) => copyBuffer(bytes),
  ),
  builtin<Blob>(
    tags.WEB_BLOB,
    "Blob",
    (blob) => ({ type: blob.type, bytes: contentOf(blob) }),
    ({ type, bytes }) => withContent(bytes, (parts) => new Blob(parts, { type: type as string })),
  ),
  builtin<File>(
    tags.WEB_FILE,
    "File",
    (file) => ({ name: file.name, type: file.type, lastModified: file.lastModified, bytes: contentOf(file) }),
    ({ name, type, lastModified, bytes }) =>
      withContent(
        bytes,
        (parts) => new File(parts, name as string, { type: type as string, lastModified: lastModified as number }),
      ),
  ),
  ...views,
];
