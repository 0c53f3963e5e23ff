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

/** Inside its own objects, LangChain wraps plain data that has the key `lc` in this. */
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

function fromRecord(record: Fields, language: Language): unknown {
  const { lc, type } = record;
  if (lc === 2 && type === "undefined") return undefined;
  if (lc === 2 && type === "delta_snapshot") return new DeltaSnapshot(record.value);
  if ((lc !== 1 && lc !== 2) || type !== "constructor" || !Array.isArray(record.id)) return record;
  const { id, args = [], kwargs } = record as Fields & Constructed;
  const [module, name] = [id.slice(0, -1).join("."), String(id.at(-1))];
  const isMessage = lc === 1 && /^langchain.*\.messages/.test(module);
  if (language === "JS") {
    if (isMessage) return messageFrom(name, kwargs ?? {}) ?? record;
    return (lc === 2 && JS_BUILTINS.get(id.join("."))?.(...(args as never[]))) || record;
  }
  // A subclass has a name of its own, but its parent's type.
  if (isMessage && kwargs) return messageFromPython(name, kwargs) ?? messageFromPython(kwargs.type, kwargs) ?? kwargs;
  // The first releases wrote empty `kwargs` beside `args`.
  const hasKwargs = args.length === 0 || Object.keys(kwargs ?? {}).length > 0;
  return fromPython({ module, name, args, kwargs: hasKwargs ? kwargs : undefined });
}

function revive(value: unknown, language: Language, isEscaping: boolean): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => revive(item, language, isEscaping));
  const record = value as Fields;
  const [first, second] = Object.keys(record);
  if (first === NUMBER) {
    const text = record[NUMBER] as string;
    return /\d/.test(text) ? narrowInteger(BigInt(text)) : Number(text);
  }
  const isEscaped = isEscaping && first === ESCAPED && second === undefined;
  const fields = isEscaped ? (record[ESCAPED] as Fields) : record;
  const escapesInside = !isEscaped && (isEscaping || record.lc === 1);
  for (const key of Object.keys(fields)) setOwn(fields, key, revive(fields[key], language, escapesInside));
  return isEscaped ? fields : fromRecord(fields, language);
}

export function fromJson(text: string, language: Language): unknown {
  return revive(JSON.parse(language === "Python" ? markNumbers(text) : text), language, false);
}
