import { VIEW_NAMES } from "../../codec/builtins.js";
import { type Data, fieldOf, Node } from "../../codec/data.js";
import * as tags from "../../codec/tags.js";
import { setOwn } from "../../codec/type-codec.js";
import type { ValueCodec } from "../../langgraph/values.js";

// Stored values are shown as they are stored, and never revived. So a type that the saver lacks is data like any other.

/** Stored tags never change, so their names are given here, where a minifier cannot shorten them. */
const NAMES = new Map<tags.Tag, string>([
  [tags.DATE, "Date"],
  [tags.REGEXP, "RegExp"],
  [tags.WEB_URL, "URL"],
  [tags.MAP, "Map"],
  [tags.SET, "Set"],
  [tags.ERROR, "Error"],
  [tags.ARRAY_BUFFER, "ArrayBuffer"],
  [tags.SERIALIZED, "Serialized"],
  [tags.WEB_BLOB, "Blob"],
  [tags.WEB_FILE, "File"],
  [tags.SEND, "Send"],
  [tags.OVERWRITE, "Overwrite"],
  [tags.DELTA_SNAPSHOT, "DeltaSnapshot"],
  [tags.COMMAND, "Command"],
]);
const MESSAGE_TYPES = ["human", "ai", "tool", "system", "generic", "function", "remove"];

export function recordOf(entries: Iterable<readonly [string, Data]>, tag: tags.Tag = tags.RECORD): Node {
  const list = [...entries];
  return new Node(
    tag,
    list.map(([key]) => key),
    list.map(([, value]) => value),
  );
}

export function listOf(items: readonly Data[]): Node {
  return new Node(tags.LIST, undefined, items);
}

export function isList(data: Data): data is Node & { readonly keys: undefined } {
  return data instanceof Node && !data.keys;
}

/** The items of a list, or else the one value. */
export function itemsOf(data: Data): readonly Data[] {
  return isList(data) ? data.values : data === undefined ? [] : [data];
}

export function entriesOf(data: Data): [string, Data][] {
  return data instanceof Node ? data.values.map((value, i) => [data.keys?.[i] ?? String(i), value]) : [];
}

export function isMessage(data: Data): boolean {
  return (
    data instanceof Node && typeof data.tag === "number" && data.tag >= tags.FIRST_MESSAGE && data.tag < tags.FIRST_VIEW
  );
}

function typeOf(node: Node): string | undefined {
  const { tag } = node;
  if (typeof tag === "string") return tag;
  if (tag === tags.LIST || tag === tags.RECORD || tag === tags.NULL_PROTOTYPE_RECORD) return undefined;
  const index = tag - tags.FIRST_MESSAGE;
  // The chunks follow the messages, in the same order.
  if (isMessage(node)) return MESSAGE_TYPES[index] ?? `${MESSAGE_TYPES[index - MESSAGE_TYPES.length]} chunk`;
  return NAMES.get(tag) ?? VIEW_NAMES[tag - tags.FIRST_VIEW] ?? (tag >= tags.FIRST_PROMPT ? "Prompt" : `Type ${tag}`);
}

/** A value's class, and its content without the wrapping that it is stored in. */
export function unwrap(data: Data): { type: string | undefined; content: Data } {
  if (!(data instanceof Node)) return { type: undefined, content: data };
  const type = typeOf(data);
  const [only] = data.values;
  if (data.tag === tags.DATE) return { type, content: new Date(Number(only)).toJSON() };
  if (data.tag === tags.ERROR) return { type, content: recordOf(data.values.flatMap(entriesOf)) };
  const isWrapper = type !== undefined && data.keys?.length === 1 && /^(value|bytes)$/.test(data.keys[0] as string);
  return { type, content: isWrapper ? unwrap(only).content : data };
}

/** What a serializer has stored: through the saver's own, or as JSON, or else as its bytes. */
export async function deserialized(values: ValueCodec, data: Data): Promise<Data> {
  if (!(data instanceof Node && data.tag === tags.SERIALIZED)) return data;
  const bytes = fieldOf(data, "bytes");
  const asJson = (): unknown[] => [
    JSON.parse(typeof bytes === "string" ? bytes : new TextDecoder().decode(bytes as Uint8Array)),
  ];
  return values
    .load([data])
    .catch(asJson)
    .then(([value]) => values.capture(value, "value"))
    .catch(() => data);
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** For a program to read. A message has its `type`, and another class is `{ $type, value }`. */
export function toJson(data: Data): unknown {
  const { type, content } = unwrap(data);
  let value: unknown = content;
  if (isList(content)) value = content.values.map(toJson);
  else if (content instanceof Node) {
    value = isMessage(data) ? { type } : {};
    for (const [key, field] of entriesOf(content)) setOwn(value as object, key, toJson(field));
  } else if (content instanceof Uint8Array) value = hexOf(content);
  else if (typeof content === "bigint") return { $type: "BigInt", value: String(content) };
  else if (typeof content === "number" && !Number.isFinite(content)) return { $type: "Number", value: String(content) };
  return type === undefined || isMessage(data) ? value : { $type: type, value };
}
