import { BaseMessage } from "@langchain/core/messages";
import { encodeBase64 } from "hono/utils/encode";
import { setOwn } from "../../codec/type-codec.js";
import { HttpError } from "./errors.js";

// JSON for LangGraph's clients. It has a form for each value that a saver keeps, where `JSON.stringify` would give `{}`.

/** Gives another form for a list or an instance of a class, or `undefined` to leave it to the usual rules. */
type Convert = (instance: object) => unknown;

/** A Blob cannot change, so each is read once. */
const blobContents = new WeakMap<Blob, string>();

function base64Of(bytes: ArrayBufferView | ArrayBuffer): string {
  const view = ArrayBuffer.isView(bytes) ? new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength) : bytes;
  return encodeBase64(view as ArrayBuffer);
}

/** A message's fields as the saver keeps them. Its `toDict` follows the arguments of its constructor, and is far slower. */
export function messageFields(message: BaseMessage): Record<string, unknown> {
  const fields: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(message)) if (!key.startsWith("lc_")) setOwn(fields, key, value);
  return fields;
}

function formOf(instance: object, unread: Set<Blob>): unknown {
  if (BaseMessage.isInstance(instance)) return messageFields(instance);
  if (ArrayBuffer.isView(instance) || instance instanceof ArrayBuffer) return base64Of(instance);
  if (instance instanceof Map || instance instanceof Set) return [...instance];
  if (instance instanceof RegExp) return String(instance);
  // Its other fields may hold a whole request, with its headers.
  if (instance instanceof Error) return { name: instance.name, message: instance.message };
  if (!(instance instanceof Blob)) return undefined;
  if (!blobContents.has(instance)) unread.add(instance);
  return { name: (instance as File).name, type: instance.type, data: blobContents.get(instance) };
}

function stringify(value: unknown, unread: Set<Blob>, convert?: Convert): string {
  const shown = (instance: object): unknown => convert?.(instance) ?? formOf(instance, unread);
  // Converted with its list, a message is spared its `toJSON`.
  const shownItem = (item: unknown): unknown => (BaseMessage.isInstance(item) ? shown(item) : item);
  return JSON.stringify(value ?? null, function (this: Record<string, unknown>, key: string, usual: unknown): unknown {
    if (typeof usual === "bigint" || (typeof usual === "number" && !Number.isFinite(usual))) return String(usual);
    if (typeof usual !== "object" || usual === null) return usual;
    // By now `toJSON` has made a message an `lc` record, so look at the original.
    const original = this[key] as object;
    if (Array.isArray(original)) return convert?.(original) ?? original.map(shownItem);
    if (Object.getPrototypeOf(original) === Object.prototype) return usual;
    return shown(original) ?? usual;
  });
}

/** JSON on one line, in which a message is `{ type, content, id, … }`. It leaves out what a Blob holds. */
export function toJson(value: unknown): string {
  return stringify(value, new Set());
}

/** As `toJson`, with what each Blob holds. It gives a promise only if it must read one. */
export function encodeJson(value: unknown, convert: Convert): string | Promise<string> {
  const unread = new Set<Blob>();
  const text = stringify(value, unread, convert);
  if (unread.size === 0) return text;
  const reads = [...unread].map(async (blob) => blobContents.set(blob, base64Of(await blob.arrayBuffer())));
  return Promise.all(reads).then(() => stringify(value, unread, convert));
}

/** A page of states repeats the transcript in each, and a Worker has 128 MB. */
const MAX_PAGE_LENGTH = 32 * 1024 * 1024;

/** A JSON array, built one item at a time so that an oversized page is refused before it fills the memory. */
export async function pageResponse(
  items: AsyncIterable<unknown>,
  json: (item: unknown) => string | Promise<string>,
): Promise<Response> {
  const parts: string[] = [];
  let length = 0;
  for await (const item of items) {
    if (length > MAX_PAGE_LENGTH) {
      throw new HttpError(413, "limit_exceeded", "The page is over 32 MiB. Lower the limit, or select fewer fields.");
    }
    const part = await json(item);
    parts.push(parts.length > 0 ? `,${part}` : part);
    length += part.length;
  }
  // Joined and then encoded, the page would be in memory three times.
  const pending = ["[", ...parts.splice(0), "]"].reverse();
  const encoder = new TextEncoder();
  const body = new ReadableStream<Uint8Array>({
    pull: (controller) => (pending.length > 0 ? controller.enqueue(encoder.encode(pending.pop())) : controller.close()),
  });
  return new Response(body, { headers: { "Content-Type": "application/json" } });
}

/** The fields that a request's `select` names, or all of them. */
export function selected(object: object, select: readonly string[] | null | undefined): object {
  return select?.length ? Object.fromEntries(Object.entries(object).filter(([key]) => select.includes(key))) : object;
}
