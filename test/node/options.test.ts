import { readFileSync } from "node:fs";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { expect, it } from "vitest";
import { z } from "zod/v4";
import { D1Saver } from "../../adapters/d1/index.js";
import { DurableObjectSaver, recoveryAlarm } from "../../adapters/durable-object/index.js";
import { IndexedDBSaver } from "../../adapters/indexeddb/index.js";
import { InMemorySaver, MemoryBackend } from "../../adapters/memory/index.js";
import { PostgresSaver } from "../../adapters/postgres/index.js";
import { SQLiteSaver } from "../../adapters/sqlite/index.js";
import { durableThread, interrupt, waitForEvent } from "../../src/agent/index.js";
import { humanInTheLoopMiddleware, withApproval } from "../../src/agent/middleware/index.js";
import { chatTransport } from "../../src/ai-sdk/index.js";
import { connect } from "../../src/client/index.js";
import { EdgeSaver, EdgeStore, migrate } from "../../src/index.js";
import { inspect } from "../../src/inspector/index.js";
import { agentServer } from "../../src/server/index.js";
import { syncClient, syncServer } from "../../src/sync/index.js";

const saver = new InMemorySaver();
const store = new EdgeStore(saver);
const graph = new StateGraph(MessagesAnnotation)
  .addNode("reply", () => ({}))
  .addEdge(START, "reply")
  .compile({ checkpointer: saver });
const thread = durableThread(graph, "t");
const hub = {
  url: "https://hub.invalid",
  fetch: (url, init) => syncServer(new InMemorySaver()).fetch(new Request(url, init)),
};
const pay = tool(() => "paid", { name: "pay", schema: z.object({}) });
/** Options are checked before the database is looked at. */
const noDatabase = undefined as never;

/** Each place that takes options, under its name in the API report. A nested object follows the option that holds it. */
const PLACES: Record<string, (options: never) => unknown> = {
  "EdgeSaver.constructor": (options) => new EdgeSaver(new MemoryBackend(), options),
  "EdgeSaverOptions.encryption": (encryption) => new InMemorySaver({ encryption }),
  "EdgeSaverOptions.retention": (retention) => new InMemorySaver({ retention }),
  "EdgeSaver.listThreads": (options) => saver.listThreads(options).next(),
  "EdgeSaver.subscribeThreads": (options) => saver.subscribeThreads(() => {}, options),
  "EdgeSaver.copyThread": (options) => saver.copyThread("t", "u", options),
  "EdgeSaver.pruneThread": (options) => saver.pruneThread("t", options),
  "EdgeSaver.deleteIdleThreads": (options) => saver.deleteIdleThreads(options),
  "EdgeSaver.exportThread": (options) => saver.exportThread("t", options).getReader().read(),
  "EdgeSaver.importThread": (options) => saver.importThread(new Uint8Array(), options),
  "EdgeSaver.usage": (options) => saver.usage("t", options),
  "EdgeSaver.verify": (options) => saver.verify("t", options),
  "EdgeSaver.clear": (options) => saver.clear(options),
  "EdgeSaver.listScopes": (options) => saver.listScopes(options).next(),
  "EdgeStore.constructor": (options) => new EdgeStore(saver, options),
  "EdgeStoreOptions.index": (index) => new EdgeStore(saver, { index }),
  "EdgeStoreOptions.ttl": (ttl) => new EdgeStore(saver, { ttl }),
  "EdgeStore.put": (options) => store.put(["a"], "k", {}, false, options),
  "EdgeStore.search": (options) => store.search(["a"], options),
  "EdgeStore.listNamespaces": (options) => store.listNamespaces(options),
  "EdgeStore.sweepExpiredItems": (options) => store.sweepExpiredItems(options),
  chatTransport: (options) => chatTransport(connect("https://server.invalid"), options),
  connect: (options) => connect("https://server.invalid", options),
  inspect: (options) => inspect(saver, undefined as never, options),
  migrate: (options) => migrate(saver, new InMemorySaver(), options),
  "InMemorySaver.constructor": (options) => new InMemorySaver(options),
  "IndexedDBSaver.constructor": (options) => new IndexedDBSaver(options),
  "DurableObjectSaver.constructor": (options) => new DurableObjectSaver(noDatabase, options),
  "D1Saver.constructor": (options) => new D1Saver(noDatabase, options),
  "SQLiteSaver.constructor": (options) => new SQLiteSaver(noDatabase, options),
  "PostgresSaver.constructor": (options) => new PostgresSaver(noDatabase, options),
  recoveryAlarm: (options) => recoveryAlarm(noDatabase, () => {}, options),
  durableThread: (options) => durableThread(graph, "t", options),
  "RunOptions.retry": (retry) => durableThread(graph, "t", { retry }),
  "DurableThread.answer": (change) => thread.answer({}, {}, change),
  "DurableThread.streamAnswer": (change) => thread.streamAnswer({}, {}, change),
  "DurableThread.join": (options) => thread.join(options),
  "DurableThread.sendEvent": (options) => thread.sendEvent("paid", 1, undefined, options),
  "AgentServer.sendEvent": (options) => agentServer({ graph }).sendEvent("t", "paid", 1, options),
  "DurableThread.stop": (options) => thread.stop(options),
  interrupt: (options) => interrupt({}, "?", options),
  waitForEvent: (options) => waitForEvent({}, "paid", options),
  "AgentServer.tick": (options) => agentServer({ graph }).tick(options),
  humanInTheLoopMiddleware: (options) => humanInTheLoopMiddleware(options),
  "humanInTheLoopMiddleware.interruptOn": (rule) => humanInTheLoopMiddleware({ interruptOn: { pay: rule } }),
  withApproval: (options) => withApproval(pay, options),
  agentServer: (options) => agentServer({ graph }, options),
  "AgentServer.fetch": (options) => agentServer({ graph }).fetch(new Request("http://server.invalid/ok"), options),
  "AgentServerOptions.cors": (cors) => agentServer({ graph }, { cors }),
  syncClient: (options) => syncClient(saver, Object.assign({}, hub, options)),
  "SyncClient.once": (options) => syncClient(saver, hub).once(options),
  "SyncClient.adopt": (options) => syncClient(saver, hub).adopt(options),
  syncServer: (options) => syncServer(saver, options),
  "SyncServerOptions.cors": (cors) => syncServer(saver, { cors }),
};

const NOT_CHECKED = [
  // LangGraph calls these two, and a later release of it may pass more.
  "EdgeSaver.list",
  "EdgeSaver.getDeltaChannelHistory",
  // An adapter implements these.
  "Locks.acquire",
  "Locks.steal",
  // Only workerd can load these. They are checked as `AgentServer.fetch` and `DurableObjectSaver.constructor`.
  "forward",
  "AgentObjectOptions.saver",
  // It passes the hook's own options on to the hook.
  "keepLive",
  // They are those of `Error`.
  "CheckpointError.constructor",
  // It takes a whole thread, as the page before gave it.
  "ListThreadsOptions.after",
];

it.each(Object.keys(PLACES))("%s refuses an unknown option by name, and lists the valid ones", async (place) => {
  const call = async () => PLACES[place]({ encrypton: true } as never);
  await expect(call()).rejects.toMatchObject({
    code: "invalid_argument",
    message: expect.stringMatching(/has no option "encrypton"\. Its options are \w+(, \w+)*\.$/),
  });
});

it("has a case above for each place in the public API that takes options", () => {
  const report = readFileSync(new URL("../released/api-report.txt", import.meta.url), "utf8");
  const places = new Set<string>();
  for (const declaration of report.split("\n\n")) {
    const [, kind, owner] = /^(function|class|interface) (\w+)/.exec(declaration) ?? [];
    const takesOptions = /\b(options|change)( \})?\??: /;
    if (kind === "function" && takesOptions.test(declaration)) places.add(owner);
    if (kind !== "class" && kind !== "interface") continue;
    for (const member of declaration.split(/\n {4}(?=\w)/).slice(1)) {
      const [, name, type] = /^(?:readonly )?(\w+)\??(.*)/s.exec(member) ?? [];
      const isNested = owner.endsWith("Options") && /^: (\{|\w+Options|Retention|Store\w+)/.test(type);
      if (isNested || takesOptions.test(type)) places.add(`${owner}.${name}`);
    }
  }
  expect(places.size).toBeGreaterThan(40);
  expect([...places].filter((place) => !(place in PLACES) && !NOT_CHECKED.includes(place))).toEqual([]);
});

it("names an adapter's own options among the valid ones", () => {
  expect(() => new D1Saver(noDatabase, { tablePrefx: "a_" } as never)).toThrow(
    /D1Saver has no .* tablePrefix, types\.$/,
  );
});

it.each<[string, () => unknown]>([
  ["a key that is undefined", () => new InMemorySaver({ encryption: { key: undefined as never } })],
  ["encryption that an empty secret has turned off", () => new InMemorySaver({ encryption: "" as never })],
  ["a key in place of the encryption", () => new InMemorySaver({ encryption: new Uint8Array(32) as never })],
  ["a misspelt option that is undefined", () => new InMemorySaver({ scoep: undefined } as never)],
  ["a rule that is undefined", () => humanInTheLoopMiddleware({ interruptOn: { pay: undefined as never } })],
  ["a misspelt interruptMode", () => humanInTheLoopMiddleware({ interruptMode: "perCall" as never })],
])("refuses %s", (_, call) => {
  expect(call).toThrow(expect.objectContaining({ code: "invalid_argument" }));
});

it("takes an event for no options, where a method is passed as a handler", async () => {
  const click = Object.assign(new Event("click"), { clientX: 1 }) as never;
  await expect(thread.stop(click)).resolves.toBeUndefined();
  await expect(syncClient(new InMemorySaver(), hub).once(click)).resolves.toMatchObject({ pushed: [] });
});

it("lets LangGraph's config have any key", async () => {
  await expect(durableThread(graph, "u").invoke({ messages: "Hi" }, { tenant: 1 } as never)).resolves.toBeDefined();
});
