// Searches a store for text that must be gone, as someone would who has its key.
import { coreOf } from "../../src/langgraph/core.js";
import { decodeCbor } from "../../src/codec/cbor.js";
import { PREFIX, rangesExcept } from "../../src/storage/keyspace.js";
import { pagesOfAll } from "../../src/storage/paging.js";
import { headKey, ThreadKeys } from "../../src/threads/index.js";
import { collect, exportBytes, whole } from "./checkpoints.js";

/** Without zeros, so that text which is stored as UTF-16 shows too. */
const asText = (bytes: Uint8Array): string => new TextDecoder("latin1").decode(bytes).replaceAll("\0", "");

/** It repeats itself, so that what an edit leaves of it can be told from all of it. */
export function secret(name: string | number): string {
  return `<secret ${name}>`.repeat(4);
}

/** Every string and byte array in a value, as one text. */
export function textIn(value): string {
  if (value instanceof Uint8Array) return asText(value);
  return typeof value === "object" && value !== null ? Object.values(value).map(textIn).join("|") : String(value);
}

/** The text of all of a thread's checkpoints and their writes. */
export async function heldBy(saver, threadId: string): Promise<string> {
  return textIn(await collect(saver.list(whole(threadId))));
}

/** The rows that `picks` chooses by key: decrypted, inflated, and with the parts of large records and logs joined. */
export async function decodedRows(saver, picks = (_key: string) => true): Promise<string> {
  const { records } = coreOf(saver, "saver");
  const rows = (await collect(pagesOfAll(records, rangesExcept(PREFIX.format)))).flat().filter(({ key }) => picks(key));
  rows.sort((a, b) => (a.key < b.key ? -1 : 1));
  const bodies = await records.open(rows);
  return bodies
    .map((body, i) => {
      const key: string = rows[i].key;
      if (/^t \S+ e /.test(key)) return asText(decodeCbor(body)[1]);
      return key.startsWith("c ") ? asText(body) : `\n${key}${asText(body)}\n`;
    })
    .join("");
}

/** Picks the rows that a thread has now, its head among them. */
export async function rowsOfThread(saver, threadId: string): Promise<(key: string) => boolean> {
  const head = await coreOf(saver, "saver").threads.readHead(threadId);
  const prefixes = head
    ? [headKey(threadId), ...new ThreadKeys(head.incarnation).ranges.map(({ start }) => start)]
    : [];
  return (key) => prefixes.some((prefix) => key.startsWith(prefix));
}

/** A thread's rows and its export file. */
export async function tracesOf(saver, threadId: string): Promise<string> {
  const file = (await saver.getThread(threadId)) ? asText(await exportBytes(saver, threadId)) : "";
  return (await decodedRows(saver, await rowsOfThread(saver, threadId))) + file;
}

/** The names of the secrets that are whole in `text`, although `held` has no part of them. */
export function leaks(text: string, held = ""): string[] {
  const found = [...text.matchAll(/(<secret ([\w-]+)>)\1{3}/g)].filter(([, part]) => !held.includes(part));
  return [...new Set(found.map(([, , name]) => name))].sort();
}
