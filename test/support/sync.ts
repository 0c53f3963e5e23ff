// A hub and its devices, joined by a network that a test can watch and break.
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { expect } from "vitest";
import { allRows, commit, EVERYTHING, wrapBackend } from "./backends.js";
import { at, collect, contentsOf, valuesAt } from "./checkpoints.js";
import type { Harness } from "./harness.js";
import { chain } from "./runs.js";

export const HUB_URL = "https://hub.test/sync";

/** Like a Worker, it makes a saver for each request. */
export function hubOn(newSaver, options = {}) {
  const errors = [];
  const onError = (error) => errors.push(error);
  const fetch = (url, init) => syncServer(newSaver(), { onError, ...options }).fetch(new Request(url, init));
  return { saver: newSaver(), fetch, errors };
}

/** `around(send, body)` stands between the device and the hub, and can be replaced at any time. */
export function deviceOf(hub, saver, options = {}) {
  const device = {
    saver,
    /** Where its requests go, which a sign-in changes. */
    hub,
    requests: [],
    bytes: 0,
    around: (send, _body) => send(),
    client: syncClient(saver, {
      ...options,
      url: HUB_URL,
      async fetch(url, init) {
        device.requests.push(init.body);
        const response = await device.around(() => device.hub.fetch(url, init), init.body);
        const reply = await response.arrayBuffer();
        device.bytes += init.body.length + reply.byteLength;
        return new Response(reply, response);
      },
    }),
    /** One pass, in which no thread may fail. It starts the counts again. */
    async sync() {
      [device.requests, device.bytes] = [[], 0];
      const result = await device.client.once();
      expect(result.failed).toBeUndefined();
      return result;
    },
  };
  return device;
}

export function memorySaver(options?, limits?) {
  const backend = new MemoryBackend();
  return new EdgeSaver(limits ? wrapBackend(backend, { limits }) : backend, options);
}

export function post(hub, body, headers = { "content-type": "application/x-langgraph-sync" }) {
  return hub.fetch(HUB_URL, { method: "POST", headers, body });
}

/** Every thread of a store, with all that it reads as. */
export async function everythingIn(saver) {
  const threads = {};
  for (const { threadId, metadata } of await collect(saver.listThreads())) {
    expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
    threads[threadId] = { metadata, history: await contentsOf(saver, threadId) };
  }
  return threads;
}

/** Every item of a store that has not expired, with its times. */
export async function itemsIn(saver) {
  const items = await new EdgeStore(saver, { ttl: { refreshOnRead: false } }).search([], { limit: 100_000 });
  return Object.fromEntries(items.map((item) => [[...item.namespace, item.key].join("."), item]));
}

export async function expectLevel(first, ...others) {
  const allOf = async (saver) => [await everythingIn(saver), await itemsIn(saver)];
  const expected = await allOf(first.saver);
  for (const { saver } of others) expect(await allOf(saver)).toEqual(expected);
}

/** Resolves to the function that restores the store to how it is now. */
export async function backUp(backend) {
  const rows = await allRows(backend);
  return async () => {
    await commit(backend, { deleteRanges: [EVERYTHING] });
    for (let i = 0; i < rows.length; i += 500) await commit(backend, { puts: rows.slice(i, i + 500) });
  };
}

export const OFFLINE = () => Promise.reject(new TypeError("Failed to fetch"));
export const ONLINE = (send) => send();

export const NOTHING = { pushed: [], pulled: [], conflicts: [] };

/** The hub and the device `a` are on the adapter under test, and `b` is in memory. */
export async function openWorld(harness: Harness, options = {}) {
  const [hubStore, aStore] = [await harness.open(), await harness.open()];
  const hub = hubOn(() => hubStore.saver(options.hub), options.server);
  return {
    hub,
    hubStore,
    aStore,
    a: deviceOf(hub, aStore.saver(options.a), options.client),
    b: deviceOf(hub, memorySaver(options.b), options.client),
  };
}

const echo = chain({ reply: null });
export const say = ({ saver }, words, threadId = "t") =>
  echo.compile({ checkpointer: saver }).invoke({ log: [words] }, at(threadId));
export const said = async ({ saver }, threadId = "t") =>
  (await valuesAt(saver, at(threadId)))?.log.filter((entry) => entry !== "reply");

export async function syncAll(...devices) {
  for (const device of [...devices, ...devices]) await device.sync();
}

export async function freshDevice(hub) {
  const device = deviceOf(hub, memorySaver());
  await device.sync();
  return device;
}

export const metadataOf = async ({ saver }, threadId = "t") => (await saver.getThread(threadId))?.metadata;
