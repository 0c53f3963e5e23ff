import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "esbuild";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { entries, ROOT } from "../../scripts/entries.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { notebook } from "../support/notes.js";
import { seeded } from "../support/seeded.js";
import { DRIVER } from "./driver.js";
import { testFile } from "./harness.js";

const CHILD = join(ROOT, "node_modules/.cache/sqlite", `${DRIVER.replace(":", "-")}.mjs`);

beforeAll(async () => {
  const alias = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source]));
  const entryPoints = [join(ROOT, "test/sqlite/child.ts")];
  await build({ entryPoints, outfile: CHILD, bundle: true, format: "esm", platform: "node", alias });
});

async function startChild() {
  const child = fork(CHILD, { stdio: ["ignore", "pipe", "inherit", "ipc"], execArgv: ["--no-warnings"] });
  const ended = once(child, "exit").then(([code, signal]) => signal ?? code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  await Promise.race([once(child, "message"), ended]);
  const run = (job) => {
    child.send(job);
    return ended;
  };
  return { child, run };
}

async function expectSound(database) {
  expect(database.prepare("PRAGMA integrity_check").all()).toEqual([{ integrity_check: "ok" }]);
  const saver = new SQLiteSaver(database);
  for await (const { threadId } of saver.listThreads()) {
    expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
  }
}

describe("several processes on one file", { timeout: 300_000 }, () => {
  it.each([
    ["their own SQLite", undefined, false],
    ["the WAL-reset bug", "3.51.2", false],
    ["the WAL-reset bug, while another keeps it in WAL mode", "3.51.2", true],
  ])("race to create it, take turns on a thread, and lose nothing, with %s", async (_, version, isHeldInWal) => {
    const { path, connect } = testFile();
    if (isHeldInWal) connect().exec("PRAGMA journal_mode = WAL; CREATE TABLE users (name TEXT)");
    const [names, turns] = [["a", "b", "c", "d"], 15];
    const children = await Promise.all(names.map(startChild));
    const codes = await Promise.all(
      children.map(({ run }, i) => run({ job: "race", path, version, name: names[i], turns })),
    );
    expect(codes).toEqual([0, 0, 0, 0]);

    const saver = new SQLiteSaver(connect());
    const notes = await notebook(saver, "shared").read();
    for (const name of names) {
      const sent = Array.from({ length: turns }, (_, turn) => `${name}${turn}`);
      expect(notes.filter((note) => note.startsWith(name))).toEqual(sent);
      assertSameMessages(await chat(saver, { threadId: name }).read(), expectedMessages(turns));
    }
    const items = await new EdgeStore(saver).search(["notes"], { limit: 1000 });
    expect(items.map(({ key }) => key).sort()).toEqual(notes.toSorted());
    await expectSound(connect());
  });

  it("lose no turn of plain calls on one thread", async () => {
    const { path, connect } = testFile();
    const [names, turns] = [["a", "b", "c"], 15];
    const children = await Promise.all(names.map(startChild));
    const codes = await Promise.all(
      children.map(({ run }, i) => run({ job: "plainRace", path, name: names[i], turns })),
    );
    expect(codes).toEqual([0, 0, 0]);
    const sent = names.flatMap((name) => Array.from({ length: turns }, (_, turn) => `${name}${turn}`));
    expect((await notebook(new SQLiteSaver(connect()), "shared").read()).toSorted()).toEqual(sent.toSorted());
  });

  it("keep what a process acknowledged just before it was killed", async () => {
    const { path, connect } = testFile();
    expect(await (await startChild()).run({ job: "dieAfterWrite", path })).toBe("SIGKILL");
    expect(await notebook(new SQLiteSaver(connect())).read()).toEqual(["acknowledged"]);
  });

  it("see nothing of a transaction whose process was killed, and go on", async () => {
    const { path, connect } = testFile();
    const database = connect();
    const survivor = notebook(new SQLiteSaver(database));
    await survivor.add("before");
    const rows = () => database.prepare("SELECT * FROM langgraph_checkpoint_rows").all();
    const before = rows();
    expect(await (await startChild()).run({ job: "dieInTransaction", path })).toBe("SIGKILL");
    expect(rows()).toEqual(before);
    expect(await survivor.add("after")).toEqual(["before", "after"]);
    await expectSound(database);
  });

  it("finish the run of a process that is killed at a random moment, with every acknowledged checkpoint", async () => {
    const { path, connect } = testFile();
    const { below } = seeded(1);
    const acknowledged = [];
    let turns = 0;
    for (let round = 0; round < 5; round++) {
      const { child, run } = await startChild();
      const lines = createInterface(child.stdout).on("line", (id) => acknowledged.push(id));
      const drained = once(lines, "close");
      const ended = run({ job: "chat", path, first: turns + 1, leaseMs: 500 });
      await Promise.race([once(lines, "line"), ended]);
      await sleep(below(400));
      child.kill("SIGKILL");
      expect(await ended).toBe("SIGKILL");
      await drained;

      // No connection was open meanwhile, so this one recovers the log.
      const database = connect();
      const saver = new SQLiteSaver(database);
      const { graph, config, read } = chat(saver);
      const stored = [];
      for await (const { checkpoint } of saver.list(config)) stored.push(checkpoint.id);
      expect(acknowledged.filter((id) => !stored.includes(id))).toEqual([]);

      const thread = durableThread(graph, "chat");
      await expect.poll(async () => (await thread.status()).state, { timeout: 30_000 }).toMatch(/crashed|idle/);
      await thread.recover();
      const messages = await read();
      expect(messages.length).toBeGreaterThan(4 * turns);
      turns = Math.ceil(messages.length / 4);
      assertSameMessages(messages, expectedMessages(turns));
      await expectSound(database);
      database.close();
    }
  });
});
