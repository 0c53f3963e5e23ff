import { newThreadId } from "langgraph-checkpoint-edge";
import { PLACE_NAMES, type Place } from "./places.js";
import { inBrowser } from "./stored.js";

/** The ids that an address can hold. A stock client may choose others. */
export const THREAD_ID = /^[\w-]{1,64}$/;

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
  return { place, threadId: inBrowser.get<string>(`last-thread/${place}`) ?? newThreadId() };
}

/** Makes the place open with a new thread next time, if it would have opened with this one. */
export function forgetAddress({ place, threadId }: Address): void {
  if (lastAddressIn(place).threadId === threadId) inBrowser.set(`last-thread/${place}`, undefined);
}
