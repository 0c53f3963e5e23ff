// What the tests of start and join share.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { expect } from "vitest";
import { wrapBackend } from "./backends.js";
import { gate, PATIENT } from "./runs.js";
import { streamingChat, WORDS } from "./streaming-chat.js";
import { transcript } from "./tool-chat.js";

export const REPLY = WORDS.join("");
export const HI = { messages: [{ role: "user", content: "Hi" }] };
export const CHAT = { onUnfinished: "supersede", onBusy: "interrupt" };

/** What a reader shows: the saved messages, and then the text that is streaming. */
export function screenOf(events): string[] {
  let [saved, streaming] = [[], ""];
  for (const { mode, data } of events) {
    if (mode === "values" && data?.messages) [saved, streaming] = [transcript(data), ""];
    if (mode === "restart") streaming = "";
    if (mode === "messages") streaming += data.delta?.text ?? data[0]?.text ?? "";
  }
  return streaming ? [...saved, streaming] : saved;
}

/** Reads in the background. */
export function reader(thread, options?) {
  const events = [];
  const done = (async () => {
    for await (const event of thread.join(options)) events.push(event);
    return events;
  })();
  // A reader that its test leaves behind, as in a crashed tab, fails once its store is closed.
  done.catch(() => {});
  return { events, done, shows: (screen) => expect.poll(() => screenOf(events), PATIENT).toEqual(screen) };
}

/** A chat that waits before its third word, the first time that it gets there. */
export function pausingChat(options?) {
  const middle = gate();
  let calls = 0;
  return { middle, builder: streamingChat((index) => index === 2 && ++calls === 1 && middle.pass(), options) };
}

/** A saver that fails to delete a log when its grace period is over, so that a test need not be quicker than that. */
export function keepingLogs(store): EdgeSaver {
  const backend = store.backend();
  const commit = (change) => (change.puts.length > 0 ? backend.commit(change) : Promise.reject(new Error("Kept.")));
  return new EdgeSaver(wrapBackend(backend, { commit, classify: () => "permanent" }));
}

export async function logRows(store) {
  const { scans } = await store.backend().read({ keys: [], scans: [{ start: "t", end: "u", limit: 10_000 }] });
  return scans[0].filter(({ key }) => /^t \S+ e /.test(key));
}
