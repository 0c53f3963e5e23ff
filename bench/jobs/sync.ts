// Devices in this process, and their hub on D1.
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncServer } from "langgraph-checkpoint-edge/sync";
import { wrapBackend } from "../../test/support/backends.js";
import { assertSameMessages, chat, expectedMessages, transcriptSize } from "../../test/support/chat-workload.js";
import { costOfPass, hubBytesAfter, type MeteredHub } from "../../test/support/sync-costs.js";
import { withRemote } from "../hosts/remote.js";
import { serve } from "../hosts/serve.js";
import { startWorkerd } from "../hosts/workerd.js";
import { watchHeap } from "./heap.js";
import type { HubJob } from "./sync-hub.js";

/** `hubOf` gives the hub of one user. */
function withD1<T>(work: (hubOf: (user: string) => MeteredHub) => Promise<T>): Promise<T> {
  return withRemote(startWorkerd<HubJob>("worker", "jobs/sync-hub"), (worker) =>
    work((user) => async (request) => {
      const body = [...new Uint8Array(await request.arrayBuffer())];
      const { bytes, cost, ...init } = await worker.call("serve", user, [...request.headers], body);
      return { response: new Response(new Uint8Array(bytes), init), cost };
    }),
  );
}

async function deviceWith(file: Blob): Promise<EdgeSaver> {
  const saver = new InMemorySaver();
  await saver.importThread(file);
  return saver;
}

/** A push and a pull with all three stores in this heap, so the rows that they add count too. */
async function heapOfFirstSync(file: Blob): Promise<number> {
  const sender = await deviceWith(file);
  await sender.close();
  const heap = watchHeap();
  const watched = (backend = new MemoryBackend()): EdgeSaver =>
    new EdgeSaver(wrapBackend(backend, { commit: (commit) => (heap.sample(), backend.commit(commit)) }));
  const server = syncServer(watched());
  for (const saver of [sender, watched()]) {
    await costOfPass(saver, async (request) => ({ response: await server.fetch(request) }));
  }
  return heap.extra();
}

/** A thread's first sync, whole and cut halfway, and then its next turn. Each goes up from one device and down to another. */
async function thread(turns: number) {
  const laptop = new InMemorySaver();
  await chat(laptop).play(turns);
  const file = await new Response(laptop.exportThread("chat")).blob();
  const heap = await heapOfFirstSync(file);
  return withD1(async (hubOf) => {
    const [hub, phone] = [hubOf("whole"), new InMemorySaver()];
    const upAndDown = async () => ({ push: await costOfPass(laptop, hub), pull: await costOfPass(phone, hub) });
    const first = await upAndDown();
    const messages = await chat(laptop).turn(turns + 1);
    const next = await upAndDown();
    assertSameMessages(await chat(phone).read(), expectedMessages(turns + 1));

    let resumedBytes = 0;
    const receiver = new InMemorySaver();
    for (const saver of [await deviceWith(file), receiver]) {
      for (const cut of [first.push.bytes / 2, Infinity])
        resumedBytes += (await costOfPass(saver, hubOf("cut"), cut)).bytes;
    }
    assertSameMessages(await chat(receiver).read(), expectedMessages(turns));
    return { first, next, heap, resumedBytes, exportBytes: file.size, turnBytes: transcriptSize(messages.slice(-4)) };
  });
}

/** The two passes that follow a push of so many threads. */
function nothingNew(threads: number) {
  return withD1(async (hubOf) => {
    const saver = new InMemorySaver();
    await chat(saver).turn(1);
    for (let i = 1; i < threads; i++) await saver.copyThread("chat", `copy-${i}`);
    await costOfPass(saver, hubOf("user"));
    // The hub enters changes in its feed when a device next asks for it.
    return { afterPush: await costOfPass(saver, hubOf("user")), idle: await costOfPass(saver, hubOf("user")) };
  });
}

/** The first sync of so many items, and then an edit of one. Each goes up from one device and down to another. */
function items(count: number) {
  return withD1(async (hubOf) => {
    const [hub, laptop, phone] = [hubOf("user"), new InMemorySaver(), new InMemorySaver()];
    const upAndDown = async () => ({ push: await costOfPass(laptop, hub), pull: await costOfPass(phone, hub) });
    const [store, namespace] = [new EdgeStore(laptop), ["notes"]];
    await store.batch(Array.from({ length: count }, (_, i) => ({ namespace, key: `note ${i}`, value: { i } })));
    const first = await upAndDown();
    await store.put(namespace, "note 0", { isEdited: true });
    const edit = await upAndDown();
    if (!(await new EdgeStore(phone).get(namespace, "note 0"))?.value.isEdited) throw new Error("The edit is missing.");
    return { first, edit };
  });
}

/** The rows that a turn writes in a store that has never synced, and in one that has. */
async function rowsOfTurn() {
  const server = syncServer(new InMemorySaver());
  const rowsPut = async (syncs: boolean): Promise<number> => {
    const backend = new MemoryBackend();
    let rows = 0;
    const saver = new EdgeSaver(
      wrapBackend(backend, { commit: (commit) => ((rows += commit.puts.length), backend.commit(commit)) }),
    );
    await chat(saver).play(10);
    if (syncs) await costOfPass(saver, async (request) => ({ response: await server.fetch(request) }));
    rows = 0;
    await chat(saver).turn(11);
    return rows;
  };
  return { synced: await rowsPut(true), never: await rowsPut(false) };
}

const methods = { thread, nothingNew, items, rowsOfTurn, hubBytesAfter };
export type SyncJob = typeof methods;
serve(methods);
