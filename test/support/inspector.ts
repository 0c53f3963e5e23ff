// The inspector's tests read through its server. test/e2e/tools has the page.
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { remoteReader } from "../../src/inspector/remote.js";
import { inspectorServer } from "../../src/inspector/server.js";
import { allRows, commit } from "./backends.js";

export const threadId = "t";

export function readerOf(saver) {
  const server = inspectorServer(saver);
  return remoteReader(new URL("https://example.invalid/inspect"), (url) => server.fetch(new Request(url)));
}

export function chatOn(checkpointer, reply = (_state) => new AIMessage("Hello there") as unknown) {
  return new StateGraph(MessagesAnnotation)
    .addNode("model", (state) => ({ messages: [reply(state)] as never }))
    .addEdge(START, "model")
    .compile({ checkpointer });
}

export const lines = (page) =>
  page.entries.map(({ key, type, preview }) => [key, type, preview].filter(Boolean).join(" "));

/** The sections of a subject, each as its lines. */
export async function sections(reader, subject) {
  const { entries } = await reader.value({ subject, path: [] });
  return Object.fromEntries(entries.map(({ key, page }) => [key, page.entries ? lines(page) : page.text]));
}

export async function latest(reader, ns = "") {
  const [{ id }] = (await reader.tree({ threadId, ns })).rows;
  return { kind: "checkpoint" as const, threadId, ns, id };
}

export async function damage(backend, pattern: RegExp, index = 0) {
  const { key, value } = (await allRows(backend)).filter((row) => pattern.test(row.key)).at(index)!;
  await commit(backend, { puts: [{ key, value: value.map((byte, i) => (i === 5 ? ~byte : byte)) }] });
}
