// What the hub does with requests that no device would send, and what both ends do when they are set up wrongly.
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { describe, expect, it } from "vitest";
import { encodeKey } from "../../src/backend/keys.js";
import { BLOB, RECORD } from "../../src/codec/tags.js";
import { pathOf } from "../../src/items/keys.js";
import { open, seal } from "../../src/sync/envelope.js";
import { allKeys } from "../support/backends.js";
import { at, expectError, idOf, put, putChain, text, valuesAt } from "../support/checkpoints.js";
import { memoryHarness } from "../support/memory.js";
import { rowsOf } from "../support/probes.js";
import { chain } from "../support/runs.js";
import {
  deviceOf,
  expectLevel,
  freshDevice,
  HUB_URL,
  hubOn,
  itemsIn,
  memorySaver,
  openWorld,
  post,
  say,
  syncAll,
} from "../support/sync.js";

/** A hub, and a push that it has yet to get. */
async function withPush(server = {}) {
  const world = await openWorld(memoryHarness, { server });
  const { hub, hubStore, a } = world;
  await putChain(a.saver, "t", 2);
  await syncAll(a);
  await put(a.saver, at("t", idOf(1)), idOf(2), { items: [text(7)] });
  a.around = (send) => (a.requests.length > 1 ? Promise.reject(new Error("held")) : send());
  await a.sync().catch(() => {});
  const before = await rowsOf(hubStore);
  const refusal = async (reply) => {
    const response = await reply;
    expect([await rowsOf(hubStore), hub.errors]).toEqual([before, []]);
    return { status: response.status, ...(await response.json()) };
  };
  return { ...world, body: a.requests[1], refusal };
}

describe("the hub changes nothing, and says why, for a request", () => {
  it("that is cut or altered at any byte", async () => {
    const { hub, body, refusal } = await withPush();
    for (let at = 0; at < body.length; at++) {
      for (const bad of [body.slice(0, at), body.with(at, body[at] ^ 0x10)]) {
        expect((await refusal(post(hub, bad))).status).toBe(400);
      }
    }
    expect((await refusal(post(hub, body.slice(0, -1)))).message).toBe("The body is cut short or damaged.");
    expect((await post(hub, body)).status).toBe(200);
  });

  it("of a newer version", async () => {
    const { hub, body, refusal } = await withPush();
    expect(await refusal(post(hub, body.with(4, 3)))).toMatchObject({
      status: 400,
      error: "newer_format",
      message: expect.stringContaining("version 3"),
    });
  });

  it("of an older version", async () => {
    const { hub, body, refusal } = await withPush();
    expect(await refusal(post(hub, body.with(4, 1)))).toMatchObject({
      status: 400,
      error: "refused",
      message: expect.stringMatching(/version 1 .* older .* Update/),
    });
  });

  describe("with an item that has", () => {
    const PATH = pathOf(["notes"], "k");
    const STAMP = "0123456789ab";
    const VERSION = [1, STAMP, 0, STAMP];
    const item = ({ path = PATH, version = VERSION, value = [RECORD], dims = 2, vectors = new Uint8Array(8) }) => [
      path,
      version,
      [1, 1, undefined, [value, dims, vectors]],
    ];
    const floats = (...numbers) => new Uint8Array(new Float32Array(numbers).buffer);
    const MALFORMED = {
      "an empty path": { path: "" },
      "a path that is no text": { path: 7 },
      "no namespace": { path: pathOf([], "k") },
      "an empty label": { path: pathOf(["a", "", "b"], "k") },
      "no gap before its key": { path: encodeKey("a", "b", "k") },
      "a path without its end": { path: PATH.slice(0, -1) },
      "a path that is not encoded": { path: "not\u00e9s  k " },
      "a very long key": { path: pathOf(["notes"], "k".repeat(9000)), status: 413 },
      "a revision that no store could go on from": { version: [2 ** 50, STAMP, 0, STAMP] },
      "a stamp that only a device may hold": { version: [1, "foreign", 0, STAMP] },
      "an origin that is no stamp": { version: [1, STAMP, 0, "x".repeat(9000)] },
      "vectors that end within a number": { vectors: new Uint8Array(7) },
      "vectors that end within a vector": { vectors: floats(1, 2, 3) },
      "vectors of no dimensions": { dims: 0 },
      "vectors that are no bytes": { vectors: [1, 2] },
      "a vector that is not finite": { vectors: floats(1, Number.NaN) },
      "a value that refers to a blob": { value: [RECORD, "a", [BLOB, 0]] },
    };

    it.each(Object.keys(MALFORMED))("%s", async (name) => {
      const { hub, body, refusal } = await withPush();
      const hubId = open(body, Infinity, (wire) => wire.at(-1));
      const send = (...items) => post(hub, seal(["items", items, hubId]));
      const sound = item({ path: pathOf(["notes"], "sound") });
      const { status = 400, ...flaw } = MALFORMED[name];
      expect((await refusal(send(sound, item(flaw)))).status).toBe(status);
      expect((await send(sound, item({}))).status).toBe(200);
      expect(Object.keys(await itemsIn(hub.saver)).sort()).toEqual(["notes.k", "notes.sound"]);
    });
  });

  it("that is too large, as it is sent or once it is inflated", async () => {
    const { hub, refusal } = await withPush({ maxBodyBytes: 50_000 });
    const compressed = seal(["changes", undefined, "a".repeat(200_000)]);
    expect(compressed.length).toBeLessThan(50_000);
    let pulls = 0;
    const endless = new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(10_000).fill(pulls++)) });
    const streamed = hub.fetch(HUB_URL, {
      method: "POST",
      headers: { "content-type": "application/x-langgraph-sync" },
      body: endless,
      duplex: "half",
    });
    for (const reply of [post(hub, compressed), streamed]) {
      expect(await refusal(reply)).toMatchObject({ status: 413, error: "limit_exceeded" });
    }
    expect(pulls).toBeLessThan(10);
  });

  it("whose few bytes would take much memory or time", async () => {
    const { hub, body, refusal } = await withPush();
    expect((await refusal(post(hub, seal(["changes", undefined, Array(2_000_000).fill([])])))).status).toBe(400);
    const push = open(body, Infinity, (wire) => wire);
    const batch = push[4][0];
    const runs = Array.from({ length: 50_000 }, (_, i) => [4, i * 4096, 4096]);
    batch[2][0][1][8] = [["items", [0, ...runs]]];
    batch[3][0][2] = batch[8] = 2 ** 30;
    expect(await refusal(post(hub, seal(push)))).toMatchObject({
      status: 413,
      message: expect.stringContaining("too many values"),
    });
  });

  it("that a form or a link on another site could make", async () => {
    const { hub, body, refusal } = await withPush();
    expect((await refusal(post(hub, body, { "content-type": "text/plain" }))).status).toBe(415);
    for (const method of ["GET", "OPTIONS"]) {
      const response = await hub.fetch(HUB_URL, { method, headers: { origin: "https://other.test" } });
      expect(response.headers.get("access-control-allow-origin")).toBeNull();
      expect((await refusal(response)).status).toBe(405);
    }
  });
});

describe("a hub", () => {
  it("lets in only the origins that `cors` names", async () => {
    const hub = hubOn(memorySaver, { cors: { origin: ["https://app.test"], credentials: true } });
    const preflight = async (origin) => {
      const headers = { origin, "access-control-request-headers": "authorization,content-type" };
      return Object.fromEntries((await hub.fetch(HUB_URL, { method: "OPTIONS", headers })).headers);
    };
    expect(await preflight("https://app.test")).toMatchObject({
      "access-control-allow-origin": "https://app.test",
      "access-control-allow-credentials": "true",
      "access-control-allow-headers": "authorization,content-type",
    });
    expect(await preflight("https://other.test")).toEqual({ vary: "Origin" });
  });

  it("shows a device only the code of its own failure", async () => {
    const { hub, hubStore } = await openWorld(memoryHarness, { hub: { encryption: { key: new Uint8Array(32) } } });
    await put(hubStore.saver(), at("t"), "a");
    const response = await post(hub, seal(["changes", undefined]));
    expect([response.status, await response.json()]).toEqual([
      500,
      { error: "wrong_key", message: "The hub could not complete the request." },
    ]);
    expect(hub.errors).toMatchObject([{ code: "wrong_key" }]);
  });

  it("gets smaller batches if it takes less than a device sends", async () => {
    const { hub, a } = await openWorld(memoryHarness, { server: { maxBodyBytes: 20_000 } });
    await putChain(a.saver, "t", 60, { itemLength: 2000 });
    await a.sync();
    await expectLevel(hub, a);
  });

  it("takes a value of 12 MB with its default limits", async () => {
    const { hub, a } = await openWorld(memoryHarness);
    await put(a.saver, at("t"), "a", { video: new Uint8Array(12_000_000).map((_, i) => Math.imul(i, i + 7) >>> 13) });
    await a.sync();
    expect((await valuesAt(hub.saver, at("t"))).video.length).toBe(12_000_000);
  });

  it("can go on with a thread whose plan arrived malformed", async () => {
    const { hub, a } = await openWorld(memoryHarness);
    const threadOn = ({ saver }) =>
      durableThread(chain({ one: null, two: null }).compile({ checkpointer: saver }), "t");
    await threadOn(a).invoke({ log: [] }, { interruptAfter: ["one"] });
    a.around = (send, body) => {
      const request = open(body, Infinity, (wire) => wire);
      if (request[0] !== "push") return send();
      request[4][1][2] = [RECORD, "answers", 7, "behind", "text", "passed", true];
      return post(hub, seal(request));
    };
    await a.sync();
    expect((await threadOn(hub).status()).state).toBe("paused");
    expect((await threadOn(hub).resume()).log).toEqual(["one", "two"]);
  });

  it("keeps scopes apart", async () => {
    const store = await memoryHarness.open();
    const [ann, bob] = ["ann", "bob"].map((scope) => hubOn(() => store.saver({ scope })));
    const device = deviceOf(ann, memorySaver());
    await say(device, "secret");
    await device.sync();
    expect([
      (await (await freshDevice(ann)).saver.getThread("t"))?.threadId,
      await (await freshDevice(bob)).saver.getThread("t"),
    ]).toEqual(["t", undefined]);
  });

  it("packs a long journal, and still knows a device that is far behind", async () => {
    const { hub, hubStore, aStore, a, b } = await openWorld(memoryHarness);
    let config = await put(a.saver, at("t"), idOf(0), { step: 0 });
    await syncAll(a, b);
    for (let step = 1; step < 1200; step++) config = await put(a.saver, config, idOf(step), { step });
    await a.sync();
    const entries = async (store) => (await allKeys(store.backend())).filter((key) => /^t \S+ z /.test(key)).length;
    expect(await entries(aStore)).toBeLessThan(520);
    await a.saver.deleteThread("t");
    await a.sync();
    expect([await entries(aStore), await entries(hubStore)].every((count) => count < 10)).toBe(true);
    expect((await b.sync()).pulled).toEqual(["t"]);
    expect([await b.saver.getThread("t"), await hub.saver.getThread("t")]).toEqual([undefined, undefined]);
  });
});

describe("sync says what is wrong with", () => {
  it("a saver that is another package's", async () => {
    for (const make of [syncServer, (saver) => syncClient(saver, { url: HUB_URL })]) {
      await expectError(() => make({}), "invalid_argument", "langgraph-checkpoint-edge");
    }
  });

  it("a store that is used both as a hub and as a device", async () => {
    const { hub, a } = await openWorld(memoryHarness);
    await a.sync();
    await expectError(deviceOf(hub, hub.saver).client.once(), "invalid_argument", "as a hub");
    await expectError(
      deviceOf(
        hubOn(() => a.saver),
        memorySaver(),
      ).client.once(),
      "refused",
      "as a device",
    );
  });

  it("a reply that is not the hub's", async () => {
    const { a } = await openWorld(memoryHarness);
    a.around = () => new Response("<html>Log in to this network</html>");
    await expectError(a.client.once(), "offline", "not a sync hub's");
    a.around = () => new Response("No.", { status: 401 });
    expect((await expectError(a.client.once(), "refused", "401")).status).toBe(401);
  });
});
