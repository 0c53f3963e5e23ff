import { CheckpointError } from "../base/errors.js";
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

function asString(value: unknown): string {
  return typeof value === "string" ? value : malformed();
}

function asNumber(value: unknown): number {
  return typeof value === "number" ? value : malformed();
}

function asArray(value: unknown): unknown[] {
  return Array.isArray(value) ? value : malformed();
}

function asFields(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : malformed();
}

function copyBuffer(bytes: unknown): ArrayBuffer {
  return new Uint8Array(asBytes(bytes)).buffer;
}

/** In the order of their tags. */
export const VIEW_NAMES: readonly string[] = [
  "Uint8",
  "Int8",
  "Uint8Clamped",
  "Uint16",
  "Int16",
  "Uint32",
  "Int32",
  "Float32",
  "Float64",
]
  .concat("BigUint64", "BigInt64", "Float16")
  .map((name) => `${name}Array`)
  .concat("DataView");

type ViewClass = (new (buffer: ArrayBuffer) => ArrayBufferView) & { readonly BYTES_PER_ELEMENT?: number };

function buildView(name: string, buffer: ArrayBuffer): ArrayBufferView {
  const View = (globalThis as Fields)[name] as ViewClass | undefined;
  if (!View) throw new CheckpointError("unsupported_value", `A stored value is a ${name}, which this runtime lacks.`);
  return buffer.byteLength % (View.BYTES_PER_ELEMENT ?? 1) === 0 ? new View(buffer) : malformed();
}

const views = VIEW_NAMES.map((name, index) =>
  builtin<ArrayBufferView>(
    tags.FIRST_VIEW + index,
    name,
    (view) => ({ bytes: new RawBytes(new Uint8Array(view.buffer, view.byteOffset, view.byteLength)) }),
    ({ bytes }) => buildView(name, copyBuffer(bytes)),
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
    const hidden = asFields(fields.hidden);
    const Class = ERROR_CLASSES.find((type) => type.name === hidden.name) ?? Error;
    const revived = hidden.name === AggregateError.name ? new AggregateError([]) : new Class();
    delete revived.stack;
    for (const [key, value] of Object.entries(hidden)) {
      Object.defineProperty(revived, key, { value, writable: true, configurable: true });
    }
    for (const [key, value] of Object.entries(asFields(fields.own))) setOwn(revived, key, value);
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
    ({ value }) => new Date(asNumber(value)),
  ),
  builtin<RegExp>(
    tags.REGEXP,
    "RegExp",
    ({ source, flags, lastIndex }) => ({ source, flags, lastIndex }),
    ({ source, flags, lastIndex }) => Object.assign(new RegExp(asString(source), asString(flags)), { lastIndex }),
  ),
  builtin<URL>(
    tags.WEB_URL,
    "URL",
    (url) => ({ value: url.href }),
    ({ value }) => new URL(asString(value)),
  ),
  builtin<Map<unknown, unknown>>(
    tags.MAP,
    "Map",
    (map) => ({ value: [...map] }),
    ({ value }) => new Map(asArray(value).map((entry) => asArray(entry) as [unknown, unknown])),
  ),
  builtin<Set<unknown>>(
    tags.SET,
    "Set",
    (set) => ({ value: [...set] }),
    ({ value }) => new Set(asArray(value)),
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
    ({ type, bytes }) => withContent(bytes, (parts) => new Blob(parts, { type: asString(type) })),
  ),
  builtin<File>(
    tags.WEB_FILE,
    "File",
    (file) => ({ name: file.name, type: file.type, lastModified: file.lastModified, bytes: contentOf(file) }),
    ({ name, type, lastModified, bytes }) =>
      withContent(
        bytes,
        (parts) => new File(parts, asString(name), { type: asString(type), lastModified: asNumber(lastModified) }),
      ),
  ),
  ...views,
];
