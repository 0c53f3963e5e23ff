import { crc32OfText } from "../../base/bytes.js";
import { uniqueId } from "../../base/clock.js";
import { fieldOf } from "../../codec/data.js";
import {
  type Acquaintance,
  acquaintanceOf,
  type Fields,
  type Live,
  type Version,
} from "../../threads/replication/index.js";
import { type RunSide, readRunSide } from "../run-state.js";

// Conflict copies. Any device that has the same version of a thread chooses the same id for it.

function asUuid(hex: string): string {
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-8$3-8$4-");
}

function copyIdOf(threadId: string, { commit, stamp }: Version): string {
  return asUuid(crc32OfText(threadId).toString(16).padStart(8, "0") + commit.toString(16).padStart(12, "0") + stamp);
}

/** The id for this device's version of a thread, and what the device knows of that version there. */
export async function placeForCopy(
  { session, hubId, threadId }: RunSide,
  { tip }: Live,
): Promise<{ threadId: string; known: Acquaintance }> {
  const copyId = copyIdOf(threadId, tip);
  const side = await readRunSide(session, { hubId, threadId: copyId });
  const known = await acquaintanceOf(side, tip);
  return { threadId: known === "unknown" && side.head ? asUuid(uniqueId()) : copyId, known };
}

/** If the hub's thread is a copy of a version that this device still has under the original's id, that id. */
export async function originalOf(
  { session, hubId, threadId }: RunSide,
  { values }: Fields,
): Promise<string | undefined> {
  const original = fieldOf(values, "conflictOf");
  if (typeof original !== "string" || original === "" || original.length > 1024) return undefined;
  const { live } = await readRunSide(session, { hubId, threadId: original });
  return live && copyIdOf(original, live.tip) === threadId ? original : undefined;
}
