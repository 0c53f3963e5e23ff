// A Postgres of its own for a test run or the benchmark, in a temporary folder.
import { type ChildProcess, execFileSync, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { freePort } from "./ports.js";

/** Postgres and PgBouncer refuse to run as root, so root runs them as nobody. */
const OWNER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

/** For `pg`. It names every part, so that no default and no PG variable leads to another server. */
export interface Address {
  /** The folder of the Unix socket. */
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  readonly ssl: false;
}

/** Only the server's user and root can enter it, so its socket needs no password. */
export function serverFolder(parent: string = tmpdir()): string {
  const folder = mkdtempSync(join(parent, "postgres-saver-"));
  if (OWNER) chownSync(folder, OWNER.uid, OWNER.gid);
  return folder;
}

/** A server's process, which has started once it answers a query at its address. */
export class Daemon {
  readonly address: Address;
  readonly #command: readonly [string, ...string[]];
  #child: ChildProcess | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  constructor(address: Address, ...command: [string, ...string[]]) {
    this.address = address;
    this.#command = command;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  async start(): Promise<void> {
    const [program, ...args] = this.#command;
    const child = spawn(program, args, { ...OWNER, cwd: this.address.host, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    child.stderr.on("data", (chunk: Buffer) => {
      log = (log + chunk.toString()).slice(-4000);
    });
    const quit = (): boolean => child.kill("SIGQUIT");
    process.once("exit", quit);
    this.#child = child;
    this.#ended = once(child, "close").finally(() => process.off("exit", quit));
    while (!(await answers(this.address))) {
      if (child.exitCode !== null || child.signalCode !== null) throw new Error(`${program} did not start:\n${log}`);
      await sleep(50);
    }
  }

  /** Resolves once the processes that it has forked have ended too. */
  async stop(signal: NodeJS.Signals = "SIGQUIT"): Promise<void> {
    this.#child?.kill(signal);
    await this.#ended;
  }

  async dispose(): Promise<void> {
    await this.stop();
    rmSync(this.address.host, { recursive: true, force: true });
  }
}

async function answers(address: Address): Promise<boolean> {
  const client = new pg.Client(address).on("error", () => {});
  try {
    await client.connect();
    await client.query("SELECT 1");
    return true;
  } catch {
    return false;
  } finally {
    await client.end();
  }
}

/** A checkout in root's home is closed to the server's user, who then gets a copy of the programs. */
function reachablePrograms(postgres: string, folder: string): string {
  if (spawnSync(postgres, ["--version"], { ...OWNER, cwd: folder }).status === 0) return dirname(postgres);
  execFileSync("cp", ["-R", join(dirname(postgres), ".."), join(folder, "programs")]);
  return join(folder, "programs/bin");
}

/** `postgres` is the path of that program. With `listen_addresses`, the server is also on a free TCP port. */
export async function startPostgres(
  postgres: string,
  settings: Record<string, string>,
  parent?: string,
): Promise<Daemon> {
  const folder = serverFolder(parent);
  try {
    const programs = reachablePrograms(postgres, folder);
    const [data, passwordFile, password] = [join(folder, "data"), join(folder, "password"), randomUUID()];
    writeFileSync(passwordFile, password);
    const access = [
      "--username=postgres",
      `--pwfile=${passwordFile}`,
      "--auth-local=trust",
      "--auth-host=scram-sha-256",
    ];
    // This collation does not order by byte, so every test would notice a statement that relies on it.
    const locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"];
    const options = { ...OWNER, cwd: folder, stdio: "pipe" } as const;
    execFileSync(join(programs, "initdb"), [data, "--no-sync", ...access, ...locale], options);

    const port = await freePort();
    const all = { listen_addresses: "", ...settings, port, unix_socket_directories: folder };
    const args = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
    const address = { host: folder, port, user: "postgres", password, database: "postgres", ssl: false } as const;
    const server = new Daemon(address, join(programs, "postgres"), "-D", data, ...args);
    await server.start();
    return server;
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
}
