import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { type Fields, setOwn } from "../../../codec/type-codec.js";
import { messageFrom, messageFromPython } from "./messages.js";
import { narrowInteger } from "./msgpack.js";
import { fromPython } from "./python.js";

// Both languages write an object as a record with the key `lc`: 1 for LangChain's classes, and 2 for others.
// LangChain's `load` is not used, since it would construct whichever of its classes a file names.

export type Language = "Python" | "JS";

interface Constructed {
  readonly id: readonly string[];
  readonly args?: unknown[];
  readonly kwargs?: Fields;
}

/** LangChain wraps plain data that has the key `lc` in this. */
const ESCAPED = "__lc_escaped__";

/** Marks a number that `JSON.parse` would refuse or round. No file can know the key. */
const NUMBER = `number ${crypto.randomUUID()}`;

const JS_BUILTINS: ReadonlyMap<string, (...args: never[]) => unknown> = new Map(
  Object.entries({
    Set: (items: unknown[]) => new Set(items),
    Map: (entries: [unknown, unknown][]) => new Map(entries),
    RegExp: (source: string, flags: string) => new RegExp(source, flags),
    Error: (message: string) => new Error(message),
    Uint8Array: (bytes: number[]) => Uint8Array.from(bytes),
  }),
);

function markNumbers(text: string): string {
  if (!/(?:^|[ [])-?(?:NaN|Infinity|\d{16})/.test(text)) return text;
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity|-?\d[\d.eE+-]*/g;
  return text.replace(tokens, (token) =>
    /^-?(?:NaN|Infinity|\d{16,})$/.test(token) ? `{"${NUMBER}":"${token}"}` : token,
  );
}

function fromLangChain(record: Fields & Constructed, language: Language): unknown {
  const { id, kwargs = {} } = record;
  const isMessage = id[0]?.startsWith("langchain") && id.includes("messages");
  if (language === "JS") return (isMessage && messageFrom(id.at(-1), kwargs)) || record;
  // A subclass has an id of its own, but its parent's type.
  return (isMessage && (messageFromPython(id.at(-1), kwargs) ?? messageFromPython(kwargs.type, kwargs))) || kwargs;
}

function fromRecord(record: Fields, language: Language): unknown {
  const { lc, type } = record;
  if (lc === 2 && type === "undefined") return undefined;
  if (lc === 2 && type === "delta_snapshot") return new DeltaSnapshot(record.value);
  if ((lc !== 1 && lc !== 2) || type !== "constructor" || !Array.isArray(record.id)) return record;
  const { id, args = [], kwargs } = record as Fields & Constructed;
  if (lc === 1) return fromLangChain(record as Fields & Constructed, language);
  if (language === "JS") return JS_BUILTINS.get(id.join("."))?.(...(args as never[])) ?? record;
  // The first releases wrote empty `kwargs` beside `args`.
  const hasKwargs = args.length === 0 || Object.keys(kwargs ?? {}).length > 0;
  return fromPython({
    module: id.slice(0, -1).join("."),
    name: String(id.at(-1)),
    args,
    kwargs: hasKwargs ? kwargs : undefined,
  });
}

function revive(value: unknown, language: Language): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => revive(item, language));
  const record = value as Fields;
  const keys = Object.keys(record);
  if (keys.length === 1 && keys[0] === ESCAPED) {
    // Only the record itself is plain. LangGraph's own records may be inside it, and in JS may be it.
    const plain = reviveFields(record[ESCAPED] as Fields, language);
    return plain?.lc === 2 && plain.type === "undefined" ? undefined : plain;
  }
  if (keys[0] === NUMBER) {
    const text = record[NUMBER] as string;
    return /\d/.test(text) ? narrowInteger(BigInt(text)) : Number(text);
  }
  return fromRecord(reviveFields(record, language), language);
}

function reviveFields(record: Fields, language: Language): Fields {
  if (typeof record !== "object" || record === null) return record;
  for (const key of Object.keys(record)) setOwn(record, key, revive(record[key], language));
  return record;
}

export function fromJson(text: string, language: Language): unknown {
  return revive(JSON.parse(language === "Python" ? markNumbers(text) : text), language);
}
