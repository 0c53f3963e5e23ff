// `--repeat-each n` runs the seeds 0 to n - 1. A seed picks the moments; where they fall also depends on the machine.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, type Page, test } from "@playwright/test";
import { seeded } from "../../support/seeded.js";
import { KillableBrowser } from "../support/browser.js";
import { bundle } from "../support/bundle.js";
import { startWitness, type Witness } from "../support/witness.js";
import { KillableWorkerd } from "../support/workerd.js";

const KILLS = 5;

interface Victim {
  readonly stores: string[];
  start(): Promise<void>;
  kill(): Promise<void>;
  call<T>(store: string, command: string, argument?: number): Promise<T>;
}

const fixture = (name: string) => fileURLToPath(new URL(`fixture/${name}.ts`, import.meta.url));

function heard(witness: Witness, kind: string, store: string): string[] {
  return witness.visits.filter((line) => line.startsWith(`${kind},${store},`));
}

/** The tasks that started again after their writes were acknowledged. */
function repeats({ visits }: Witness): string[] {
  const saved = new Set<string>();
  return visits.filter((line) => {
    const [kind, , , id, taskId] = line.split(",");
    if (kind === "writes") saved.add(taskId);
    return kind === "task" && saved.has(id);
  });
}

/** How many threads were last heard of in the middle of a turn. A turn has five steps, and the first is -1. */
function midTurn(witness: Witness, store: string): number {
  const lines = heard(witness, "put", store).map((line) => line.split(","));
  const steps = new Map(lines.map(([, , threadId, , step]) => [threadId, Number(step)]));
  return [...steps.values()].filter((step) => step % 5 !== 3).length;
}

/** Checks a store after a restart, and lets its runs finish. */
async function checkAndRecover(victim: Victim, witness: Witness, store: string, when: string): Promise<void> {
  const [puts, writes] = [heard(witness, "put", store), heard(witness, "writes", store)];
  const { lines, problems } = await victim.call<{ lines: string[]; problems: unknown[] }>(store, "audit");
  const stored = new Set<string>(lines);
  // Writes may be stored before their checkpoint, and show only with it.
  const checkpoints = new Set(lines.map((line) => line.split(",")[3]));
  const owed = [...puts, ...writes.filter((line) => checkpoints.has(line.split(",")[3]))];
  expect({ lost: owed.filter((line) => !stored.has(line)), problems }, when).toEqual({ lost: [], problems: [] });

  const unfinished = (all: string[]) => all.filter((state) => state !== "idle" && state !== "empty");
  const recover = () => victim.call(store, "recover").then(() => victim.call<string[]>(store, "states"));
  // A stored lease must first run out, and an object waits for its alarm.
  await expect.poll(() => recover().then(unfinished), { message: when, intervals: [100] }).toEqual([]);
  await victim.call(store, "play", 0);
}

async function killRepeatedly(victim: Victim, witness: Witness): Promise<void> {
  test.setTimeout(240_000);
  const seed = test.info().repeatEachIndex;
  const random = seeded(seed);
  const { stores } = victim;
  const cut = stores.map(() => 0);
  await victim.start();
  for (let kill = 1; kill <= KILLS; kill++) {
    // A step carries the seed into the report of any failure.
    await test.step(`seed ${seed}, kill ${kill}`, async () => {
      const more = 1 + random.below(40);
      const goals = stores.map((store) => heard(witness, "put", store).length + more);
      const due = witness.until(() => stores.every((store, i) => heard(witness, "put", store).length >= goals[i]));
      await Promise.race([due, ...stores.map((store) => victim.call(store, "play", 1_000_000))]);
      // Half of the kills follow an acknowledgement at once, when a write that was only buffered would be lost.
      if (random.below(2)) await sleep(random.below(30));
      await victim.kill();
      for (const [i, store] of stores.entries()) cut[i] += midTurn(witness, store);
      await victim.start();
      for (const store of stores) await checkAndRecover(victim, witness, store, `${store}, seed ${seed}, kill ${kill}`);
    });
  }
  await test.step(`seed ${seed}, after the last kill`, async () => {
    for (const [i, store] of stores.entries()) {
      const [puts, writes] = ["put", "writes"].map((kind) => heard(witness, kind, store).length);
      await victim.call(store, "play", 1);
      console.log(`${store}, seed ${seed}: ${KILLS} kills, ${puts} checkpoints, ${writes} writes, ${cut[i]} turns cut`);
    }
    expect(repeats(witness)).toEqual([]);
    expect(Math.min(...cut)).toBeGreaterThan(0);
  });
}

test("a killed Chromium keeps all that IndexedDB acknowledged, and its runs go on", async () => {
  const witness = await startWitness(await bundle(fixture("page"), "browser"));
  const browser = new KillableBrowser();
  let page: Page;
  const victim: Victim = {
    stores: ["IndexedDB"],
    async start() {
      [page] = (await browser.start()).pages();
      await page.goto(witness.url);
    },
    kill: () => browser.kill(),
    call: (_, name, argument) =>
      page.evaluate(([name, n]) => globalThis["commands"][name](n), [name, argument] as const),
  };
  try {
    await killRepeatedly(victim, witness);
  } finally {
    await browser.dispose();
    witness.close();
  }
});

test("a killed workerd keeps all that D1 and an object acknowledged, and its runs go on", async () => {
  const witness = await startWitness();
  const script = await bundle(fixture("worker"), "workerd");
  const workerd = new KillableWorkerd({ script, objects: { CHATS: "Chats" }, vars: { WITNESS: witness.url } });
  const victim: Victim = {
    stores: ["D1", "object"],
    start: () => workerd.start(),
    kill: () => workerd.kill(),
    async call(store, name, argument) {
      const body = JSON.stringify(argument ?? null);
      const response = await fetch(`${workerd.url}/${store}/${name}`, { method: "POST", body });
      if (!response.ok) throw new Error(`${name} on ${store}: ${await response.text()}`);
      return response.json();
    },
  };
  try {
    await killRepeatedly(victim, witness);
  } finally {
    await workerd.dispose();
    witness.close();
  }
});
