import { migrate } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { encodeCbor } from "../../src/codec/cbor.js";
import { sealRows } from "../../src/storage/envelope.js";
import { allRows, commit } from "../support/backends.js";
import { at, contentsOf, expectError, exportBytes, put, putChain, text, threadIds } from "../support/checkpoints.js";
import { forge } from "../support/formats.js";
import type { Harness } from "../support/harness.js";
import { pauseThread, RESUMED, resumeThread } from "../support/paused.js";
import { rowsOf } from "../support/probes.js";
import { seeded } from "../support/seeded.js";

const withKey = (seed: number) => ({ encryption: { key: seeded(seed).bytes(32) } });

export function encryptionSuite(harness: Harness): void {
  it("leaves no value, write or metadata readable in the rows", async () => {
    const secrets = [
      "small secret",
      text(1),
      text(2, 70_000),
      "written secret",
      "noted secret",
      "secret title",
      "ward",
    ];
    const visible = [];
    for (const options of [{}, withKey(1)]) {
      const store = await harness.open();
      const saver = store.saver(options);
      const config = await put(saver, at("t"), "c", { ward: secrets.slice(0, 3) }, { note: secrets[4] });
      await saver.putWrites(config, [["out", secrets[3]]], "task");
      await saver.updateThread("t", { title: secrets[5] });
      await saver.copyThread("t", "copy");
      const stored = (await rowsOf(store)).join();
      visible.push(secrets.filter((secret) => stored.includes(secret.slice(0, 50))).length);
      expect(await contentsOf(store.saver(options), "copy")).toMatchObject([
        { checkpoint: { channel_values: { ward: secrets.slice(0, 3) } }, writes: [["task", "out", secrets[3]]] },
      ]);
    }
    // The plain store shows that the search would find them.
    expect(visible).toEqual([secrets.length, 0]);
  });

  it("runs, prunes and verifies with raw bytes or a CryptoKey of them", async () => {
    const store = await harness.open();
    await pauseThread(store.saver(withKey(1)));
    const key = await crypto.subtle.importKey("raw", withKey(1).encryption.key, "AES-GCM", false, [
      "encrypt",
      "decrypt",
    ]);
    const saver = store.saver({ encryption: { key } });
    expect((await saver.pruneThread("t", { keepLast: 1 })).checkpoints).toBeGreaterThan(0);
    expect(await resumeThread(saver)).toEqual(RESUMED);
    expect((await saver.verify("t")).ok).toBe(true);
  });

  it.each([
    ["a wrong key", withKey(1), withKey(2), "another key"],
    ["a missing key", withKey(1), {}, "is encrypted"],
    ["a key for a plain store", {}, withKey(1), "is not encrypted"],
  ])("reports %s, and neither reads nor writes", async (_, made, used, words) => {
    const store = await harness.open();
    const saver = store.saver(used);
    expect(await saver.getTuple(at("new"))).toBeUndefined();
    const { config } = await putChain(store.saver(made), "t", 2);
    const before = await rowsOf(store);
    for (const call of [
      () => put(saver, at("new"), "c"),
      () => saver.getTuple(at("t")),
      () => saver.getTuple(at("unknown")),
      () => contentsOf(saver, "t"),
      () => threadIds(saver),
      () => saver.putWrites(config, [["out", 1]], "task"),
      () => saver.verify("t"),
      () => saver.deleteThread("t"),
    ]) {
      await expectError(call, "wrong_key", words);
    }
    expect(await rowsOf(store)).toEqual(before);
  });

  it("refuses records that were swapped, and one that is plain", async () => {
    const store = await harness.open();
    const backend = store.backend();
    await putChain(store.saver(withKey(1)), "t", 2);
    const [a, b] = (await allRows(backend)).filter(({ key }) => /^t \S+ b /.test(key));
    await commit(backend, { puts: [forge(b.key, a.value), forge(a.key, b.value)] });
    await expectError(store.saver(withKey(1)).getTuple(at("t")), "damaged", "another place");
    await commit(backend, { puts: [b, ...(await sealRows([{ key: a.key, value: encodeCbor("forged") }], undefined))] });
    await expectError(store.saver(withKey(1)).getTuple(at("t")), "damaged", "is not encrypted");
    expect((await store.saver(withKey(1)).verify("t")).problems).toMatchObject([{ record: a.key, kind: "damaged" }]);
  });

  it("exports a file that needs no key, and encrypts what it imports", async () => {
    const [store, target] = [await harness.open(), await harness.open()];
    await putChain(store.saver(withKey(1)), "t", 3);
    const file = await exportBytes(store.saver(withKey(1)), "t");
    const savers = [new InMemorySaver(), target.saver(withKey(2))];
    for (const saver of savers) {
      await saver.importThread(file);
      expect(await contentsOf(saver, "t")).toEqual(await contentsOf(store.saver(withKey(1)), "t"));
    }
    expect((await rowsOf(target)).join()).not.toContain(text(1));
  });

  it("changes keys by migrating to a new store", async () => {
    const [old, fresh] = [await harness.open(), await harness.open()];
    await pauseThread(old.saver(withKey(1)));
    await migrate(old.saver(withKey(1)), fresh.saver(withKey(2)));
    await expectError(fresh.saver(withKey(1)).getTuple(at("t")), "wrong_key");
    expect(await resumeThread(fresh.saver(withKey(2)))).toEqual(RESUMED);
  });
}
