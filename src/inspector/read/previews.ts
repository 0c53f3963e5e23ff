import { type Data, fieldOf, Node } from "../../codec/data.js";
import { type Entry, PAGE, TEXT_PAGE, type ValuePage } from "../api.js";
import { clip, formatBytes, plural } from "../format.js";
import { hexOf, isList, isMessage, itemsOf, unwrap } from "./shapes.js";

const PREVIEW = 160;
/** A value up to this size comes with all its levels, so that opening it takes no read. */
const INLINE_SIZE = 1000;

function messageText(message: Data, room: number): string {
  const blocks = itemsOf(fieldOf(message, "content")).slice(0, room);
  const parts = blocks.flatMap((block) => {
    const [text, type] = [block instanceof Node ? fieldOf(block, "text") : block, fieldOf(block, "type")];
    if (typeof text === "string") return text.slice(0, room + 1);
    // A call is also among the message's `tool_calls`.
    return type === "tool_call" || type === "tool_use" ? [] : `[${typeof type === "string" ? type : "data"}]`;
  });
  const calls = itemsOf(fieldOf(message, "tool_calls")).slice(0, room);
  for (const call of calls) parts.push(`${previewOf(fieldOf(call, "name"))}(${write(fieldOf(call, "args"), room)})`);
  return parts.filter(Boolean).join(" ");
}

/** It stops soon after `room` characters, however large the value is. */
function write(data: Data, room: number): string {
  const { type, content } = unwrap(data);
  if (isMessage(data)) return `${type}: ${messageText(data, room)}`;
  if (typeof content === "string") return JSON.stringify(content.slice(0, room + 1));
  if (content instanceof Uint8Array) return formatBytes(content.length);
  if (!(content instanceof Node))
    return typeof content === "bigint" ? `${content}n` : Object.is(content, -0) ? "-0" : String(content as never);
  let text = "";
  for (let i = 0; i < content.values.length && text.length <= room; i++) {
    text += `${i > 0 ? ", " : ""}${content.keys ? `${content.keys[i]}: ` : ""}`;
    text += write(content.values[i], Math.max(0, room - text.length));
  }
  return content.keys ? `{${text}}` : `[${text}]`;
}

/** A value on one line. A text or a message is given as it reads, with no quotes. */
export function previewOf(data: Data, length: number = PREVIEW): string {
  return clip(
    typeof data === "string" ? data : isMessage(data) ? messageText(data, length) : write(data, length),
    length,
  );
}

/** The same, with the class of the value before it. */
export function typedPreview(data: Data, length?: number): string {
  const { type } = unwrap(data);
  return `${type === undefined ? "" : `${clip(type, 60)}: `}${previewOf(data, length)}`;
}

function entryOf(key: string, data: Data, isSection: boolean): Entry {
  const { type, content } = unwrap(data);
  const count = content instanceof Node ? content.values.length : 0;
  const isText =
    content instanceof Uint8Array || (typeof content === "string" && /\n|.{41}/.test(content.slice(0, 50)));
  const size = content instanceof Node ? content.size : isText ? content.length : 0;
  const isLongList = isList(content) && size > 60 && (count > 1 || isMessage(content.values[0]));
  const holds = isLongList ? "list" : isText || count > 0 ? "more" : undefined;
  const written = isMessage(data) ? previewOf(data) : clip(write(data, PREVIEW), PREVIEW);
  return {
    key: clip(key, PREVIEW),
    type: type && clip(type, 60),
    preview: isLongList ? plural(count, "item") : written,
    holds,
    page: isSection || (holds && size <= INLINE_SIZE) ? pageOf(data) : undefined,
  };
}

/** Without `from`, a list gives its last page, where the latest messages are, and anything else its first. */
export function pageOf(data: Data, from?: number, hasSections: boolean = false): ValuePage {
  const { content } = unwrap(data);
  if (content instanceof Node) {
    const total = content.values.length;
    const start = Math.max(0, from === undefined || from >= total ? (isList(content) ? total - PAGE : 0) : from);
    const entries = content.values
      .slice(start, start + PAGE)
      .map((value, i) => entryOf(content.keys?.[start + i] ?? String(start + i), value, hasSections));
    return { from: start, total, entries };
  }
  const [start, end] = [from ?? 0, (from ?? 0) + TEXT_PAGE];
  if (content instanceof Uint8Array)
    return { from: start, total: content.length, text: hexOf(content.subarray(start, end)) };
  const text = typeof content === "string" ? content : write(content, PREVIEW);
  return { from: start, total: text.length, text: text.slice(start, end) };
}

/** The part that these indexes lead to, in a list of one. */
export function partAt(data: Data, path: readonly number[]): [Data] | undefined {
  for (const index of path) {
    const { content } = unwrap(data);
    if (!(content instanceof Node) || index >= content.values.length) return undefined;
    data = content.values[index];
  }
  return [data];
}
