import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface WorkerOptions {
  /** A bundled ES module. */
  readonly script: string;
  /** SQLite-backed classes, by the names of their bindings. The Worker also has a D1 database, `DB`. */
  readonly objects?: Record<string, string>;
  readonly vars?: Record<string, string>;
  /** Compatibility flags. Default: `nodejs_als`. */
  readonly flags?: string[];
  /** The path of another workerd than Miniflare's. */
  readonly program?: string;
  /** Starts again on the same port, so that a page can reconnect. */
  readonly keepsPort?: boolean;
}

/** A real workerd on a free loopback port, which can be killed and started again on the same storage. */
export class KillableWorkerd {
  /** Changes with each start, unless it keeps its port. */
  url = "";
  readonly #options: WorkerOptions;
  #directory: string | undefined;
  #host: ChildProcess | undefined;

  constructor(options: WorkerOptions) {
    this.#options = options;
  }

  async start(): Promise<void> {
    const { script, objects = {}, vars, flags = ["nodejs_als"], program, keepsPort } = this.#options;
    this.#directory ??= await mkdtemp(join(tmpdir(), "edge-workerd-"));
    // A killed Miniflare leaves its temporary files behind, so they go where dispose() finds them.
    const env = { ...process.env, TMPDIR: this.#directory, ...(program && { MINIFLARE_WORKERD_PATH: program }) };
    const host = fork(new URL("workerd-host.js", import.meta.url), { detached: true, execArgv: [], env });
    this.#host = host;
    host.send({
      modules: [{ type: "ESModule", path: "worker.js", contents: script }],
      compatibilityDate: "2026-04-01",
      compatibilityFlags: flags,
      host: "127.0.0.1",
      port: keepsPort && this.url ? Number(new URL(this.url).port) : 0,
      cf: false,
      bindings: vars,
      d1Databases: ["DB"],
      durableObjects: Object.fromEntries(
        Object.entries(objects).map(([binding, className]) => [binding, { className, useSQLite: true }]),
      ),
      defaultPersistRoot: join(this.#directory, "state"),
    });
    this.url = await new Promise((resolve, reject) => {
      host.once("message", (url) => resolve(url as string));
      host.once("exit", (code) => reject(new Error(`workerd did not start; its host ended with ${code}.`)));
    });
  }

  /** SIGKILL, so nothing is flushed or finished. */
  async kill(): Promise<void> {
    const host = this.#host;
    this.#host = undefined;
    if (!host?.pid || host.exitCode !== null) return;
    const ended = once(host, "exit");
    process.kill(-host.pid, "SIGKILL");
    await ended;
  }

  async dispose(): Promise<void> {
    await this.kill();
    if (this.#directory) await rm(this.#directory, { recursive: true, force: true, maxRetries: 5 });
  }
}
