import { useSyncExternalStore } from "react";

// Counts changes to the threads, the memories and the settings, in this tab and in all others.

const otherTabs = new BroadcastChannel("durable-chat-edits");
const listeners = new Set<() => void>();
let edits = 0;

export function noteEdit(): void {
  edits++;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

otherTabs.addEventListener("message", noteEdit);
addEventListener("online", noteEdit);

export function announceEdit(): void {
  noteEdit();
  otherTabs.postMessage(null);
}

export function useEdits(): number {
  return useSyncExternalStore(subscribe, () => edits);
}
