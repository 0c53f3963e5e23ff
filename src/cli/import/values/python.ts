import { Overwrite, Send } from "@langchain/langgraph/web";
import type { Fields } from "../../../codec/type-codec.js";
import { messageFromPython } from "./messages.js";

/** Python stores an object as the call that makes it. The call is never made. */
export interface PythonCall {
  readonly module: string;
  readonly name: string;
  readonly args?: readonly unknown[] | undefined;
  readonly kwargs?: Fields | undefined;
}

type Convert = (args: readonly unknown[], kwargs: Fields) => unknown;

const digits = (value: unknown, width: number = 2): string => String(value).padStart(width, "0");

const set: Convert = ([items]) => new Set(items as unknown[]);
const bytes: Convert = ([hex]) => new Uint8Array(Buffer.from(hex as string, "hex"));
const path: Convert = (parts) =>
  (parts as string[]).reduce((whole, part) => (/^$|[/\\]$/.test(whole) ? whole + part : `${whole}/${part}`), "");

const time: Convert = (args, kwargs) => {
  const [hour, minute, second, microsecond, tzinfo] = ["hour", "minute", "second", "microsecond", "tzinfo"].map(
    (name, i) => kwargs[name] ?? args[i],
  );
  const text = `${digits(hour)}:${digits(minute)}:${digits(second)}${microsecond ? `.${digits(microsecond, 6)}` : ""}`;
  return tzinfo ? { time: text, tzinfo } : text;
};

/** The constructor of a Send transforms its arguments, so they are assigned. */
const send: Convert = ([node, arg], kwargs) =>
  Object.assign(new Send("", undefined), { node: node ?? kwargs.node, args: node === undefined ? kwargs.arg : arg });

const document: Convert = (_, { page_content, metadata, id }) => ({
  pageContent: page_content,
  metadata: metadata ?? {},
  ...(id != null && { id }),
});

/** By top-level package and name, since classes have moved between a package's modules. */
const CONVERTERS: ReadonlyMap<string, Convert> = new Map(
  Object.entries<Convert>({
    "builtins.set": set,
    "builtins.frozenset": set,
    "builtins.bytes": bytes,
    "builtins.bytearray": bytes,
    "uuid.UUID": ([hex]) => (hex as string).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
    "datetime.date": ([year, month, day]) => `${digits(year, 4)}-${digits(month)}-${digits(day)}`,
    "datetime.time": time,
    "datetime.timedelta": ([days, seconds, microseconds]) => ({ days, seconds, microseconds }),
    "datetime.timezone": ([offset, name]) => ({ offset, ...(name !== undefined && { name }) }),
    "re.compile": ([pattern, flags]) => ({ pattern, flags }),
    "langchain.Document": document,
    "langchain_core.Document": document,
    "langgraph.Send": send,
    "langgraph.Overwrite": (_, { value }) => new Overwrite(value),
  }),
);

/** The natural JS value of an object, or else its fields, or else what it was made from, such as an enum's value. */
export function fromPython({ module, name, args = [], kwargs }: PythonCall): unknown {
  const [home] = module.split(".");
  const convert = home === "pathlib" ? path : CONVERTERS.get(`${home}.${name}`);
  if (convert) return convert(args, kwargs ?? {});
  if (!kwargs) return args.length === 1 ? args[0] : args;
  if (args.length > 0) return { args, kwargs };
  // Going by its fields also finds an application's own subclass of a message.
  const isMessage = "content" in kwargs && "additional_kwargs" in kwargs;
  return (isMessage && messageFromPython(kwargs.type, kwargs)) || kwargs;
}
