// Searches a store for text that must be gone, as someone would who has its key.
import { coreOf } from "../../src/langgraph/core.js";
import { decodeCbor } from "../../src/codec/cbor.js";
import { PREFIX, rangesExcept } from "../../src/storage/keyspace.js";
import { prefixRange } from "../../src/backend/keys.js";
import { decodeAll } from "../../src/storage/chunks.js";
import { pagesOfAll, readAll } from "../../src/storage/paging.js";
import { headKey, loadBlobs, ThreadKeys } from "../../src/threads/index.js";
import { parseWrites, valuesOfWrites } from "../../src/threads/schema/records.js";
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

/** The text of the writes that have come before their checkpoint, which is newer than any stored and may yet follow. */
export async function heldByNextStep(saver, threadId: string): Promise<string> {
  const { threads, values } = coreOf(saver, "saver");
  const texts = await threads.read(threadId, async (snapshot) => {
    const start = prefixRange(snapshot.keys.writes("", snapshot.head.history.latest ?? "")).end;
    const rows = await readAll(snapshot, [{ start, end: prefixRange(snapshot.keys.writes("")).end, limit: Infinity }]);
    const records = await decodeAll(snapshot, rows, (wire, key) => [key, valuesOfWrites(parseWrites(wire, key))]);
    const load = await loadBlobs(snapshot, records);
    return records.flatMap(([key, wires]) => wires.map((wire) => values.revive(load(key, wire))));
  });
  return textIn(texts ?? []);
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
