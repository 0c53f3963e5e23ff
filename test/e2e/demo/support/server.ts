import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "../../../../scripts/entries.js";

const WRANGLER = ["--env-file=demo/offline.env", "node_modules/wrangler/bin/wrangler.js"];

export interface Server {
  readonly url: string;
  /** Ends every process at once, as a power cut would. */
  kill(): Promise<void>;
}

/** Runs a command that ends in `wrangler dev`, and waits until that listens. */
export async function launch(program: string, args: string[]): Promise<Server> {
  // In a process group of its own, so that one signal also reaches workerd.
  const child = spawn(program, args, { cwd: ROOT, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "close");
  const signal = () => {
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
  };
  process.once("exit", signal);

  let output = "";
  const url = await new Promise<string>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        output += chunk;
        if (process.env.WRANGLER_OUTPUT) process.stderr.write(chunk);
        const ready = /Ready on .*?(http:\/\/[\d.]+:\d+)/.exec(output);
        if (ready) resolve(ready[1]);
      });
    }
    closed.then(() => reject(new Error(`${program} ended before it was ready:\n${output}`)), reject);
  });
  return {
    url,
    async kill() {
      process.off("exit", signal);
      signal();
      await closed;
    },
  };
}

/** Builds the page, and the very bundle that `wrangler deploy` would upload. */
export async function build(folder: string): Promise<void> {
  const node = (...args: string[]) => promisify(execFile)(process.execPath, args, { cwd: ROOT });
  const assets = join(folder, "assets");
  await node("node_modules/vite/bin/vite.js", "build", "demo", "--outDir", assets);
  await node(...WRANGLER, "deploy", "--dry-run", "--assets", assets, "--outdir", join(folder, "worker"));
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Serves a build, with its state in a folder of that name. */
export async function serve(folder: string, state: string, vars: Record<string, string> = {}, port?: number) {
  // The tests' own settings win over a developer's .dev.vars, which may hold a real key.
  const settings = { MODEL_BASE_URL: "", MODEL_NAME: "", MODEL_API_KEY: "", ...vars };
  return launch(process.execPath, [
    ...WRANGLER,
    "dev",
    join(folder, "worker/index.js"),
    "--no-bundle",
    "--config=wrangler.toml",
    "--env-file=demo/offline.env",
    `--assets=${join(folder, "assets")}`,
    `--persist-to=${join(folder, state)}`,
    `--port=${port ?? (await freePort())}`,
    "--inspector-port=0",
    ...Object.entries(settings).flatMap(([name, value]) => ["--var", `${name}:${value}`]),
  ]);
}
