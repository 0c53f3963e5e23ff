import { newThreadId } from "langgraph-checkpoint-edge";
import { THREAD_ID } from "../../chat/api.js";
import { PLACE_NAMES, type Place } from "./places.js";
import { inBrowser } from "./stored.js";

/** Which thread is open. A tab keeps its own in the URL; a new tab starts with the last one used. */
export interface Address {
  readonly place: Place;
  readonly threadId: string;
}

export function nameOf({ place, threadId }: Address): string {
  return `${place}/${threadId}`;
}

export function placeOf(name: string | undefined): Place | undefined {
  return PLACE_NAMES.find((known) => known === name?.split("/")[0]);
}

export function addressOf(name: string): Address | undefined {
  const [place, threadId = ""] = [placeOf(name), name.split("/")[1]];
  return place && THREAD_ID.test(threadId) ? { place, threadId } : undefined;
}

export function lastAddressIn(place: Place): Address {
  const last = { place, threadId: inBrowser.get<string>(`last-thread/${place}`) ?? newThreadId() };
  return movedTo(last) ? { place, threadId: newThreadId() } : last;
}

/** Where a thread has gone, if this browser has moved it. */
export function movedTo(address: Address): Address | undefined {
  const next = addressOf(inBrowser.get<string>(`moved/${nameOf(address)}`) ?? "");
  return next && (movedTo(next) ?? next);
}

export function recordMove(from: Address, to: Address): void {
  inBrowser.set(`moved/${nameOf(from)}`, nameOf(to));
}

/** The name of the Web Lock that a tab holds while it moves a thread. */
export function moveLockOf(address: Address): string {
  return `move ${nameOf(address)}`;
}

export async function isBeingMoved(address: Address): Promise<boolean> {
  return (await navigator.locks?.query())?.held?.some(({ name }) => name === moveLockOf(address)) ?? false;
}
