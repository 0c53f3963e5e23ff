// This code beside that of each release, which is built from the repository's history.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { createAgent } from "langchain";
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { humanInTheLoopMiddleware, withApproval } from "langgraph-checkpoint-edge/middleware";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { beforeAll, describe, expect, it } from "vitest";
import { ROOT } from "../../scripts/entries.js";
import { continueEdited, EDITED, writeEdited } from "../released/edited.js";
import { ENCRYPTED } from "../released/stores.js";
import { APPROVE, decide, payments, resultsOf } from "../support/approvals.js";
import { allRows, wrapBackend } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages, transcriptSize } from "../support/chat-workload.js";
import {
  at,
  collect,
  expectError,
  exportBytes,
  put,
  text,
  threadIds,
  valuesAt,
  whole,
} from "../support/checkpoints.js";
import { rowsOf, SMALL_LIMITS } from "../support/probes.js";
import { chain } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { backUp, everythingIn, expectLevel, HUB_URL, itemsIn } from "../support/sync.js";

/** Each release's commit, and the folders of `src` whose exports the tests use. */
const RELEASES = {
  "0.1.0": { commit: "96f45d2", folders: ["."] },
  "0.2.0": { commit: "66ba57d", folders: [".", "sync", "agent", "agent/middleware"] },
};
const WHOLE = { ok: true, problems: [] };
const NOTE = { note: text(1, 900), scan: text(2, 40_000) };

const releases = {};

beforeAll(async () => {
  for (const [version, { commit, folders }] of Object.entries(RELEASES)) {
    // Below node_modules, so that it finds the packages that it leaves out.
    const folder = join(ROOT, "node_modules/.cache/release", version);
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true });
    execFileSync("git", ["archive", "--output", join(folder, "src.tar"), commit, "src"], { cwd: ROOT });
    execFileSync("tar", ["-xf", "src.tar"], { cwd: folder });
    const outfile = join(folder, "index.mjs");
    const contents = folders.map((name) => `export * from "./src/${name}/index.ts";`).join("");
    const stdin = { contents, resolveDir: folder };
    await build({ stdin, outfile, bundle: true, format: "esm", packages: "external", tsconfigRaw: {} });
    releases[version] = await import(outfile);
  }
});

const codeOf = (promise) =>
  promise.then(
    () => "no error",
    (error) => error.code,
  );

/** Every way in which the release reads or changes a store. */
const CALLS = {
  getTuple: ({ saver }) => saver.getTuple(at("t")),
  list: ({ saver }) => collect(saver.list(whole("t"))),
  getDeltaChannelHistory: ({ saver }) => saver.getDeltaChannelHistory({ config: at("t", "b"), channels: ["log"] }),
  put: ({ saver }) => put(saver, at("t", "b"), "c", { n: 3 }),
  "a large put": ({ saver }) => put(saver, at("t", "b"), "c", NOTE),
  "a first put": ({ saver }) => put(saver, at("new"), "a"),
  putWrites: ({ saver }) => saver.putWrites(at("t", "b"), [["n", 3]], "task"),
  listThreads: ({ saver }) => collect(saver.listThreads()),
  updateThread: ({ saver }) => saver.updateThread("t", { title: "New" }),
  deleteThread: ({ saver }) => saver.deleteThread("t"),
  deleteIdleThreads: ({ saver }) => saver.deleteIdleThreads({ idleMs: 0 }),
  pruneThread: ({ saver }) => saver.pruneThread("t", { keepLast: 1 }),
  copyThread: ({ saver }) => saver.copyThread("t", "copy"),
  exportThread: ({ saver }) => exportBytes(saver, "t"),
  importThread: ({ saver, file }) => saver.importThread(file, { threadId: "imported" }),
  verify: ({ saver }) => saver.verify("t"),
  usage: ({ saver }) => saver.usage(),
  "store.get": ({ items }) => items.get(["notes"], "a"),
  "store.search": ({ items }) => items.search(["notes"]),
  "store.listNamespaces": ({ items }) => items.listNamespaces(),
  "store.put": ({ items }) => items.put(["notes"], "b", NOTE),
  "store.delete": ({ items }) => items.delete(["notes"], "a"),
  "store.sweepExpiredItems": ({ items }) => items.sweepExpiredItems(),
};

describe.each(
  Object.keys(RELEASES).flatMap((version) => [
    [version, "a plain store", {}],
    [version, "an encrypted store", ENCRYPTED],
  ]),
)("beside %s in %s", (version, _, options) => {
  function connect(backend) {
    const release = releases[version];
    const saver = new release.EdgeSaver(backend, options);
    return { saver, items: new release.EdgeStore(saver) };
  }

  /** A store that the release wrote, with the saver that wrote it. */
  async function released(wrap = (backend) => backend) {
    const backend = wrapBackend(new MemoryBackend(), { limits: SMALL_LIMITS });
    const warm = connect(wrap(backend));
    await put(warm.saver, await put(warm.saver, at("t"), "a", { n: text(3) }), "b", { n: text(4) });
    await warm.items.put(["notes"], "a", NOTE);
    await warm.items.search(["notes"]);
    return { backend, warm, file: await exportBytes(warm.saver, "t") };
  }

  it.each(Object.keys(CALLS))("makes the release's %s fail after an upgrade, warm or cold", async (name) => {
    const { backend, warm, file } = await released();
    // The heads that the warm saver has cached stay as they are, so only the format record can stop it.
    await writeEdited(new EdgeSaver(backend, options));
    const before = await rowsOf({ backend: () => backend });
    for (const old of [warm, connect(backend)]) {
      expect(await codeOf(CALLS[name]({ ...old, file }))).toBe("newer_format");
    }
    expect(await rowsOf({ backend: () => backend })).toEqual(before);
  });

  it.each(Object.keys(CALLS))("loses nothing if the upgrade comes at any point of the release's %s", async (name) => {
    for (let point = 0, reached = true; reached; point++) {
      let left = Infinity;
      let upgraded = false;
      const interrupted = (backend) => {
        const after = (call) => async (request) => {
          if (left-- === 0) {
            await put(new EdgeSaver(backend, options), at("t", "b"), "z", NOTE);
            upgraded = true;
          }
          return call(request);
        };
        return wrapBackend(backend, { read: after(backend.read), commit: after(backend.commit) });
      };
      const { backend, warm, file } = await released(interrupted);
      left = point;
      const code = await codeOf(CALLS[name]({ ...warm, file }));
      reached = upgraded;
      expect(reached ? ["newer_format", "no error"] : ["no error"], `call ${point}`).toContain(code);
      if (!reached) continue;
      const saver = new EdgeSaver(backend, options);
      expect([await valuesAt(saver, at("t", "z")), await saver.verify("t")], `call ${point}`).toEqual([NOTE, WHOLE]);
    }
  });

  it("makes the release refuse a new store", async () => {
    const backend = new MemoryBackend();
    await writeEdited(new EdgeSaver(backend, options));
    expect(await codeOf(connect(backend).saver.getTuple(at(EDITED)))).toBe("newer_format");
  });
});

it("writes export files that 0.2.0 imports, and 0.1.0 refuses", async () => {
  const saver = new EdgeSaver(new MemoryBackend());
  await writeEdited(saver);
  const file = await exportBytes(saver, EDITED);
  const [first, second] = ["0.1.0", "0.2.0"].map((version) => new releases[version].EdgeSaver(new MemoryBackend()));
  expect(await codeOf(first.importThread(file))).toBe("newer_format");
  await second.importThread(file);
  await continueEdited(second);
});

describe("sync with 0.2.0", () => {
  const CURRENT = { EdgeSaver, EdgeStore, durableThread, interrupt, syncClient, syncServer };
  const NOTES = ["notes"];

  /** A store of 0.2.0. It can be upgraded, and keeps its rows. */
  function side() {
    const one = {
      backend: new MemoryBackend(),
      code: releases["0.2.0"],
      get saver() {
        return new one.code.EdgeSaver(one.backend);
      },
      get items() {
        return new one.code.EdgeStore(one.saver);
      },
      fetch: (url, init) => one.code.syncServer(one.saver).fetch(new Request(url, init)),
    };
    return one;
  }

  function upgrade(...sides) {
    for (const each of sides) each.code = CURRENT;
  }

  const rowsIn = (...sides) => Promise.all(sides.map(({ backend }) => allRows(backend)));

  /** One pass, which must have no failure and no conflict. */
  async function sync({ code, saver }, hub) {
    const cost = { requests: 0, bytes: 0 };
    const fetch = async (url, init) => {
      const response = await hub.fetch(url, init);
      cost.requests++;
      cost.bytes += init.body.length + (await response.clone().arrayBuffer()).byteLength;
      return response;
    };
    const { failed, conflicts, ...moved } = await code.syncClient(saver, { url: HUB_URL, fetch }).once();
    expect([failed, conflicts]).toEqual([undefined, []]);
    return { ...cost, ...moved };
  }

  /** A hub and two devices that 0.2.0 has brought level. Each thread is too large to cross again unnoticed. */
  async function openWorld() {
    const [hub, a, b] = [side(), side(), side()];
    await chat(a.saver).play(5);
    for (const [i, threadId] of ["kept", "gone before", "gone on a", "gone on b", "gone on hub"].entries()) {
      await put(a.saver, at(threadId), "c", { scan: text(i, 40_000) });
    }
    await sync(a, hub);
    await sync(b, hub);
    await b.saver.deleteThread("gone before");
    for (const device of [b, a, b]) await sync(device, hub);
    return { hub, a, b };
  }

  const ORDERS = ["hub a b", "a hub b", "b hub a", "a b hub"];

  it.each(ORDERS)("refuses the other version, and loses nothing, in upgrades of the order %s", async (order) => {
    const world = await openWorld();
    const { hub, a, b } = world;
    const [threads, keys] = [["chat", "kept"], []];
    for (const [name, { items }] of Object.entries(world)) {
      for (const key of [name, `dropped ${name}`]) await items.put(NOTES, key, { name });
      keys.push(name);
    }
    let turns = 5;
    const bytes = [0, 0];
    for (const next of order.split(" ")) {
      upgrade(world[next]);
      await chat(a.saver).turn(++turns);
      await world[next].saver.deleteThread(`gone on ${next}`);
      await world[next].items.delete(NOTES, `dropped ${next}`);
      for (const [name, each] of Object.entries(world)) {
        const id = `${name} ${turns}`;
        await put(each.saver, at(id), "c", { id });
        await each.items.put(NOTES, id, { id });
        for (const list of [threads, keys]) list.push(id);
      }
      for (const [i, device] of [a, b].entries()) {
        if (device.code === hub.code) {
          bytes[i] += (await sync(device, hub)).bytes;
          continue;
        }
        const before = await rowsIn(hub);
        const advice = hub.code === CURRENT ? "older than 2. Update the package that sent" : "newer than 1. Update";
        await expectError(sync(device, hub), "refused", advice);
        expect(await rowsIn(hub)).toEqual(before);
      }
    }
    for (const [i, device] of [a, b].entries()) bytes[i] += (await sync(device, hub)).bytes;
    await expectLevel(hub, a, b);
    assertSameMessages(await chat(b.saver).read(), expectedMessages(turns));
    expect(new Set(await threadIds(b.saver))).toEqual(new Set(threads));
    expect(new Set((await b.items.search(NOTES, { limit: 100 })).map(({ key }) => key))).toEqual(new Set(keys));
    for (const threadId of ["chat", "kept"]) {
      expect(Math.max(...bytes)).toBeLessThan((await exportBytes(a.saver, threadId)).length);
    }
  });

  it("moves nothing after an upgrade of sides that are level, and a turn in 2 requests", async () => {
    const { hub, a, b } = await openWorld();
    upgrade(hub, a, b);
    for (const device of [a, b]) expect(await sync(device, hub)).toMatchObject({ requests: 1, pushed: [], pulled: [] });
    const turn = transcriptSize((await chat(b.saver).turn(6)).slice(-4));
    for (const device of [b, a]) {
      const { requests, bytes } = await sync(device, hub);
      expect(requests).toBe(2);
      expect(bytes).toBeLessThanOrEqual(2 * turn + 2000);
    }
    await expectLevel(hub, a, b);
  });

  const OTHER_HUBS = {
    "another user's hub of format 2": async () => (await openWorld()).hub,
    "a new user's hub": () => side(),
    "its own hub after a clear": async (hub) => (await hub.saver.clear(), hub),
    async "its own hub after a clear and a new device"(hub) {
      const device = side();
      upgrade(device);
      await hub.saver.clear();
      await put(device.saver, at("new"), "a");
      await sync(device, hub);
      return hub;
    },
  };

  it.each(Object.keys(OTHER_HUBS))("moves nothing between a device of format 2 and %s", async (name) => {
    const { hub, a } = await openWorld();
    await chat(a.saver).turn(6);
    await a.saver.deleteThread("kept");
    await a.items.put(NOTES, "mine", { n: 1 });
    upgrade(hub, a);
    const other = await OTHER_HUBS[name](hub);
    upgrade(other);
    const contents = () => Promise.all([a, other].flatMap(({ saver }) => [everythingIn(saver), itemsIn(saver)]));
    const before = await contents();
    for (let pass = 0; pass < 2; pass++) await expectError(sync(a, other), "wrong_hub", "adopt()");
    expect(await contents()).toEqual(before);
    if (other === hub) return;
    expect((await sync(a, hub)).pushed.sort()).toEqual(["chat", "kept"]);
    await expectLevel(hub, a);
    await expectError(sync(a, other), "wrong_hub");
  });

  it("keeps the id of a hub that is restored to before its upgrade, and gives it back what it lost", async () => {
    const { hub, a, b } = await openWorld();
    const restore = await backUp(hub.backend);
    await chat(a.saver).turn(6);
    for (const device of [a, b, a]) await sync(device, hub);
    upgrade(hub, a, b);
    await chat(a.saver).turn(7);
    await a.items.put(NOTES, "mine", { n: 1 });
    for (const device of [a, b, a]) await sync(device, hub);
    await restore();
    for (const device of [b, a, b]) await sync(device, hub);
    assertSameMessages(await chat(hub.saver).read(), expectedMessages(7));
    expect((await hub.items.get(NOTES, "mine")).value).toEqual({ n: 1 });
    await expectLevel(hub, a, b);
  });

  it.each(["a b", "b a", "a hub", "hub b"])("pays once if %s answer an approval that 0.2.0 synced", async (names) => {
    const world = { hub: side(), a: side(), b: side() };
    const { hub, a, b } = world;
    let paid = 0;
    const threadOn = ({ code }, checkpointer) => {
      const pay = (config) => {
        code.interrupt(config, "pay?");
        paid++;
      };
      return code.durableThread(chain({ pay }).compile({ checkpointer }), "t");
    };
    await threadOn(a, a.saver).invoke({ log: [] });
    for (const device of [a, b]) await sync(device, hub);
    upgrade(hub, a, b);
    const answers = names.split(" ").map(async (name) => {
      const { saver } = world[name];
      // No pass comes between the upgrade and the answer.
      if (name !== "hub") syncClient(saver, { url: HUB_URL, fetch: hub.fetch });
      const thread = threadOn(world[name], saver);
      return thread.answer({ [(await thread.status()).interrupts[0].id]: "yes" });
    });
    expect(new Set(await Promise.all(answers.map(codeOf)))).toEqual(new Set(["no error", "unknown_interrupt"]));
    for (const device of [a, b, a]) await sync(device, hub);
    expect([paid, (await valuesAt(b.saver, at("t"))).log]).toEqual([1, ["pay"]]);
    await expectLevel(hub, a, b);
  });
});

// The changelog's steps.
describe("approvals that approvalMiddleware of 0.2.0 has left open", () => {
  const REJECT = { type: "reject", message: "no" };
  const middlewareIn = (interruptMode) => (pay) => ({
    tools: [pay],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode })],
  });

  /** Two calls wait for approval, and the application is then upgraded to `guard`. */
  async function upgradedTo(guard, options?) {
    const release = releases["0.2.0"];
    const backend = new MemoryBackend();
    const paid = [];
    const pay = payTool(({ amount }) => (paid.push(amount), `paid ${amount}`));
    const model = new ScriptedModel(payments([5, 6]));
    const middleware = [release.approvalMiddleware({ tools: ["pay"] })];
    const old = createAgent({ model, tools: [pay], middleware, checkpointer: new release.EdgeSaver(backend) });
    await release.durableThread(old, "t").invoke({ messages: "Pay." });

    const agent = createAgent({ model, ...guard(pay), checkpointer: new EdgeSaver(backend) });
    const thread = durableThread(agent, "t", options);
    const { interrupts } = await thread.status();
    expect(interrupts).toMatchObject([{ value: { type: "approval" } }, { value: { type: "approval" } }]);
    const [five, six] = [5, 6].map((amount) => interrupts.find(({ value }) => value.args.amount === amount).id);
    return { thread, paid, five, six };
  }

  const GUARDS = [
    ["per_call", middlewareIn("per_call")],
    ["batched", middlewareIn("batched")],
    ["withApproval", (pay) => ({ tools: [withApproval(pay)] })],
    ["no guard", (pay) => ({ tools: [pay] })],
  ];

  it.each(GUARDS)("take a rejection and an approval as before under %s", async (_, guard) => {
    const { thread, paid, five, six } = await upgradedTo(guard);
    await thread.answer({ [five]: REJECT });
    expect([resultsOf(await thread.answer({ [six]: APPROVE })), paid]).toEqual([["no", "paid 6"], [6]]);
  });

  it.each(GUARDS)("take an edit in the old form, and a decision in the new, under %s", async (_, guard) => {
    const { thread, paid, five, six } = await upgradedTo(guard);
    await thread.answer({ [five]: { type: "edit", args: { amount: 2 } } });
    const state = await thread.answer({ [six]: decide(REJECT) });
    expect([resultsOf(state), paid]).toEqual([[expect.stringMatching(/changed.*paid 2/s), "no"], [2]]);
  });

  it("are superseded by new input without a call", async () => {
    const { thread, paid } = await upgradedTo(middlewareIn("batched"), { onUnfinished: "supersede" });
    const { messages } = await thread.invoke({ messages: "Never mind." });
    expect([resultsOf({ messages }).length, paid]).toEqual([2, []]);
  });
});
