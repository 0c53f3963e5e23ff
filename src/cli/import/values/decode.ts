import { quote } from "../../../base/errors.js";
import { fromMsgpack } from "./extensions.js";
import { fromJson, type Language } from "./json.js";

/** A value as a saver stored it. Old tables have no type, and neither has metadata. */
export interface Stored {
  readonly type: string | null;
  readonly data: Uint8Array | string | null;
}

function bytesOf({ data }: Stored): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  return data ? Buffer.from(data.buffer, data.byteOffset, data.byteLength) : Buffer.alloc(0);
}

function typeOf(stored: Stored): string {
  if (stored.type) return stored.type;
  const bytes = bytesOf(stored);
  if (bytes.length === 0) return "null";
  // A pickle begins as an empty map does in msgpack, but goes on.
  if (bytes[0] === 0x80 && bytes.length > 1) return "pickle";
  return (bytes[0] as number) >= 0x80 ? "msgpack" : "json";
}

/** Who wrote a checkpoint. Python puts a space after the colon in JSON. */
export function languageOf(checkpoint: Stored): Language {
  return typeOf(checkpoint) === "json" && !/^\{"\w+": /.test(bytesOf(checkpoint).toString("latin1", 0, 40))
    ? "JS"
    : "Python";
}

export function decode(stored: Stored, language: Language): unknown {
  const type = typeOf(stored);
  switch (type) {
    case "null":
      return null;
    case "bytes":
    case "bytearray":
      return new Uint8Array(bytesOf(stored));
    case "json":
      return fromJson(bytesOf(stored).toString(), language);
    case "msgpack":
      return fromMsgpack(bytesOf(stored));
    case "pickle":
      throw new Error("it is a pickle, which is never loaded, since that could run any code");
    default:
      throw new Error(
        type.includes("+")
          ? `it is encrypted (${quote(type)}). Have the application copy it to a saver without encryption`
          : `a custom serializer wrote it, as ${quote(type)}`,
      );
  }
}
