import { flushSync } from "react-dom";
import { type Address, addressOf, lastAddressIn, nameOf, placeOf } from "./address.js";
import { inBrowser } from "./stored.js";

export const PANES = ["Threads", "Chat", "Timeline"] as const;

export type Pane = (typeof PANES)[number];

/** What is on the screen. Each change that the visitor makes is an entry in the browser's history. */
export interface Screen {
  readonly address: Address;
  /** On a narrow screen, the three panes take turns. */
  readonly pane: Pane;
  /** The secret of a link that adds this device to another's sync. It is taken out of the URL at once. */
  readonly link?: string | undefined;
}

const listeners = new Set<() => void>();
let screen: Screen;

function show({ address, pane, link }: Screen, how: "pushState" | "replaceState"): void {
  history[how](pane, "", `#/${nameOf(address)}`);
  inBrowser.set("last-place", address.place);
  inBrowser.set(`last-thread/${address.place}`, address.threadId);
  screen = { address, pane, link };
  // At once, so that no key that is pressed meanwhile goes to the thread that was left.
  flushSync(() => listeners.forEach((listener) => listener()));
}

function followUrl(): void {
  const name = location.hash.slice("#/".length);
  const address = addressOf(name) ?? lastAddressIn(placeOf(name || inBrowser.get("last-place")) ?? "browser");
  const link = /^link\/(.*)/.exec(name)?.[1];
  show({ address, pane: PANES.find((pane) => pane === history.state) ?? "Chat", link }, "replaceState");
}

export function navigate(change: Partial<Screen>, how: "pushState" | "replaceState" = "pushState"): void {
  const next = { ...screen, ...change };
  const isSame = nameOf(next.address) === nameOf(screen.address) && next.pane === screen.pane;
  show(next, isSame ? "replaceState" : how);
}

export function getScreen(): Screen {
  return screen;
}

export function subscribeToScreen(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

followUrl();
addEventListener("popstate", followUrl);
