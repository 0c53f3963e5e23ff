import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import { expect, onTestFinished } from "vitest";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { notebook } from "../support/notes.js";
import { bundle } from "./bundle.js";
import { testPool, uniqueName } from "./harness.js";

const NAMES = ["a", "b", "c", "d", "e", "f", "g", "h"];
const TURNS = 4;

async function startChild(program) {
  const child = fork(program, { stdio: ["ignore", "inherit", "inherit", "ipc"], execArgv: [] });
  const ended = once(child, "exit").then(([code, signal]) => signal ?? code);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  await Promise.race([once(child, "message"), ended]);
  return (job) => {
    child.send(job);
    return ended;
  };
}

/** Eight processes start at once on a schema that does not exist. `addressOf` is given the number of each. */
export async function raceProcesses(label, addressOf) {
  const program = await bundle(join(import.meta.dirname, "child.ts"), label);
  const children = await Promise.all(NAMES.map(() => startChild(program)));
  const schema = uniqueName();
  const runs = children.map((run, i) => run({ address: addressOf(i), schema, name: NAMES[i], turns: TURNS }));
  expect(await Promise.all(runs)).toEqual(NAMES.map(() => 0));

  const saver = new PostgresSaver(testPool(), { schema });
  const sent = NAMES.flatMap((name) => Array.from({ length: TURNS }, (_, turn) => `${name}${turn}`));
  for (const threadId of ["shared", "plain"]) {
    const notes = await notebook(saver, threadId).read();
    // The sort is stable, so this also checks the order of each process's notes.
    expect(notes.toSorted((a, b) => a[0].localeCompare(b[0]))).toEqual(sent);
  }
  const items = await new EdgeStore(saver).search(["notes"], { limit: 1000 });
  expect(items.map(({ key }) => key).sort()).toEqual(sent);
  for (const threadId of NAMES) assertSameMessages(await chat(saver, { threadId }).read(), expectedMessages(TURNS));
  for (const id of ["shared", "plain", ...NAMES]) expect(await saver.verify(id)).toEqual({ ok: true, problems: [] });
}
