// The inspector and the command as their users get them: from the packed tarball, outside the checkout.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFile, cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { buffer, text } from "node:stream/consumers";
import { test as base, expect } from "@playwright/test";
import { condaProgram } from "../../../scripts/conda.js";
import { createApp, pack, snapshotRepository, testedPeers } from "../../package/workspace.js";

export const HOSTILE = '<img src=x onerror="alert(1)">\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\nforged';

const NODE = Number.parseInt(process.versions.node) >= 22 ? process.execPath : condaProgram("node22", "node");
const ENV = { PATH: dirname(NODE) + delimiter + process.env.PATH, TZ: "UTC" };

/** A process that has a SQLite store open. `call` runs a function in it. */
export function startApplication(app: string, file: string) {
  const child = spawn(NODE, ["--no-warnings", join(app, "application.js"), file], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const [answers, closed] = [createInterface({ input: child.stdout })[Symbol.asyncIterator](), once(child, "close")];
  return {
    call: async (work: (context) => unknown) => {
      child.stdin.write(`${JSON.stringify(String(work))}\n`);
      return JSON.parse((await answers.next()).value);
    },
    async close() {
      child.stdin.end();
      await closed;
    },
  };
}

interface Shared {
  app: string;
  seeded: string;
}

interface Each {
  /** The test's own folder, in which the command runs. It has a seeded store, agent.db. */
  folder: string;
  start: (args: string[], options?: { env?: object; via?: (line: string[]) => string[] }) => ChildProcess;
  cli: (args: string | string[], env?: object) => Promise<{ code: number; out: string; err: string; bytes: Buffer }>;
  /** The parsed output of a command that succeeds. */
  json: (args: string | string[], env?: object) => Promise<ReturnType<JSON["parse"]>>;
  application: (file?: string) => ReturnType<typeof startApplication>;
}

const ONCE = { scope: "worker", timeout: 600_000 } as const;
const listOf = (args: string | string[]) => (typeof args === "string" ? args.split(" ").filter(Boolean) : args);

export const test = base.extend<Each, Shared>({
  app: [
    // Playwright reads a fixture's needs from its first parameter, which must be a pattern even when it is empty.
    // oxlint-disable-next-line no-empty-pattern
    async ({}, use) => {
      const scratch = await mkdtemp(join(tmpdir(), "edge-tools-"));
      await snapshotRepository(join(scratch, "repository"));
      const tarball = await pack(join(scratch, "repository"));
      const app = await createApp(join(scratch, "app"), tarball, ...testedPeers({ optional: true }));
      await cp(join(import.meta.dirname, "fixture"), app, { recursive: true });
      await use(app);
      await rm(scratch, { recursive: true, force: true, maxRetries: 5 });
    },
    ONCE,
  ],
  seeded: [
    async ({ app }, use) => {
      const application = startApplication(app, join(app, "seeded.db"));
      await application.call(({ seed, saver }) => seed(saver));
      await application.close();
      await use(join(app, "seeded.db"));
    },
    ONCE,
  ],
  async folder({ app, seeded }, use) {
    const folder = await mkdtemp(join(app, "test-"));
    await copyFile(seeded, join(folder, "agent.db"));
    await use(folder);
  },
  async start({ app, folder }, use) {
    const children: ChildProcess[] = [];
    await use((args, { env, via = (line) => line } = {}) => {
      const [program, ...rest] = via([join(app, "node_modules/.bin/langgraph-checkpoint-edge"), ...args]);
      children.push(
        spawn(program, rest, { cwd: folder, env: { ...ENV, NODE_COMPILE_CACHE: join(app, ".cache"), ...env } }),
      );
      return children.at(-1)!;
    });
    for (const child of children) child.kill("SIGKILL");
  },
  cli: ({ start }, use) =>
    use(async (args, env) => {
      const child = start(listOf(args), { env });
      const [bytes, err, [code]] = await Promise.all([
        buffer(child.stdout!),
        text(child.stderr!),
        once(child, "close"),
      ]);
      return { code, out: bytes.toString(), err, bytes };
    }),
  json: ({ cli }, use) =>
    use(async (args, env) => {
      const { code, out, err } = await cli([...listOf(args), "--json"], env);
      expect(code, err).toBe(0);
      return JSON.parse(out);
    }),
  async application({ app, folder }, use) {
    const started: ReturnType<typeof startApplication>[] = [];
    await use((file = "agent.db") => {
      started.push(startApplication(app, join(folder, file)));
      return started.at(-1)!;
    });
    await Promise.all(started.map((each) => each.close()));
  },
});

/** The address that a running `inspect --json` prints. */
export async function addressOf(child: ChildProcess): Promise<string> {
  for await (const line of createInterface({ input: child.stdout! })) {
    const url = /http:[^"]+/.exec(line)?.[0];
    if (url) return url;
  }
  throw new Error(await text(child.stderr!));
}

export { expect };
