/** Firefox fails a page's requests right after `beforeunload`, long before `pagehide`. Safari on iOS has only `pagehide`. */
const EVENTS = ["beforeunload", "pagehide"];

/** Calls the listener when the page may be about to go away. A worker has neither event. */
export function onUnload(listener: () => void): () => void {
  for (const event of EVENTS) globalThis.addEventListener?.(event, listener);
  return () => {
    for (const event of EVENTS) globalThis.removeEventListener?.(event, listener);
  };
}
