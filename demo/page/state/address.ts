import { newThreadId } from "langgraph-checkpoint-edge";
import { useEffect, useState } from "react";
import { THREAD_ID } from "../../chat/api.js";
import { PLACE_NAMES, type Place } from "./places.js";
import { inBrowser } from "./stored.js";

/** Which thread is open. A tab keeps its own in the URL; a new tab starts with the last one used. */
export interface Address {
  readonly place: Place;
  readonly threadId: string;
}

export function lastAddressIn(place: Place): Address {
  return { place, threadId: inBrowser.get<string>(`last-thread/${place}`) ?? newThreadId() };
}

function currentAddress(): Address {
  const [name = inBrowser.get<string>("last-place"), threadId = ""] = location.hash.split("/").slice(1);
  const place = PLACE_NAMES.find((known) => known === name) ?? "browser";
  return THREAD_ID.test(threadId) ? { place, threadId } : lastAddressIn(place);
}

function remember(address: Address): Address {
  history.replaceState(null, "", `#/${address.place}/${address.threadId}`);
  inBrowser.set("last-place", address.place);
  inBrowser.set(`last-thread/${address.place}`, address.threadId);
  return address;
}

export function useAddress(): [Address, (address: Address) => void] {
  const [address, setAddress] = useState(() => remember(currentAddress()));
  useEffect(() => {
    const follow = (): void => setAddress(remember(currentAddress()));
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return [address, (next) => setAddress(remember(next))];
}
