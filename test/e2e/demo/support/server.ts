import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseEnv, promisify, stripVTControlCharacters } from "node:util";
import { ROOT } from "../../../../scripts/entries.js";

const WRANGLER = ["--env-file=demo/offline.env", "node_modules/wrangler/bin/wrangler.js"];

export interface Server {
  readonly url: string;
  kill(): Promise<void>;
}

/** Runs `npm start` apart from a developer's own port, state and .dev.vars. */
export function npmStart(state: string, port: number): Promise<Server> {
  const args = ["--env-file=demo/offline.env", `--persist-to=${state}`, `--port=${port}`, "--inspector-port=0"];
  return startServer(ROOT, ["start", "--", ...args]);
}

/** Runs an npm command that starts Wrangler or Vite. Its `kill` is as sudden as a power cut. */
export async function startServer(cwd: string, args: string[]): Promise<Server> {
  // In a process group of its own, so that one signal also reaches workerd.
  const child = spawn("npm", args, {
    cwd,
    env: { ...process.env, ...parseEnv(await readFile(join(ROOT, "demo/offline.env"), "utf8")) },
    detached: true,
    stdio: ["ignore", "pipe", "pipe"],
  });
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
        const ready = /(?:Ready on|Local:).*?(http:\/\/[\d.]+:\d+)/.exec(stripVTControlCharacters(output));
        if (ready) resolve(ready[1]);
      });
    }
    closed.then(() => reject(new Error(`The server ended before it was ready:\n${output}`)), reject);
  });
  // Wrangler's proxy keeps a GET that it has failed to hand over until another request comes.
  const nudge = () => void fetch(url, { method: "HEAD" }).catch(() => {});
  const nudging = output.includes("Ready on") ? setInterval(nudge, 1000).unref() : undefined;
  return {
    url,
    async kill() {
      clearInterval(nudging);
      process.off("exit", signal);
      signal();
      await closed;
    },
  };
}

/** Repeats a request that Wrangler's proxy says it has failed to hand over. It is self-contained, so a page can run it. */
export function repeatingDropped(send: typeof fetch): typeof fetch {
  return async function repeating(input, init) {
    const response = await send(input, init);
    return response.status === 503 && response.headers.get("Retry-After") === "0" ? repeating(input, init) : response;
  };
}

/** Builds the page, and the very bundle that `wrangler deploy` would upload. Resolves to what wrangler says. */
export async function build(folder: string): Promise<string> {
  const node = (...args: string[]) => promisify(execFile)(process.execPath, args, { cwd: ROOT });
  const assets = join(folder, "assets");
  await node("node_modules/vite/bin/vite.js", "build", "demo", "--outDir", assets);
  const options = ["--assets", assets, "--outdir", join(folder, "worker")];
  return stripVTControlCharacters((await node(...WRANGLER, "deploy", "--dry-run", ...options)).stdout);
}

/**
 * Serves what `build` has made in workerd, as wrangler.toml describes it. It leaves out the proxy of `wrangler dev`,
 * which now and then drops a request when the Worker is busy.
 */
export async function serve(built: string, state: string, vars: Record<string, string> = {}, hasPage = true) {
  const { unstable_getMiniflareWorkerOptions } = await import("wrangler");
  const { Miniflare } = await import("miniflare");
  const { workerOptions } = unstable_getMiniflareWorkerOptions(join(ROOT, "wrangler.toml"), undefined, {
    overrides: { assets: { directory: join(built, "assets") } },
  });
  const miniflare = new Miniflare({
    ...workerOptions,
    // With assets, Miniflare gives a cron event to their router, and not to the Worker.
    ...(!hasPage && { assets: undefined }),
    // In place of a developer's .dev.vars, which may hold a real key.
    bindings: vars,
    modulesRoot: built,
    modules: [{ type: "ESModule", path: join(built, "worker/index.js") }],
    defaultPersistRoot: state,
    host: "127.0.0.1",
    cf: false,
    unsafeTriggerHandlers: true,
    // Each crash that a test asks for is logged as an error.
    handleRuntimeStdio: (...streams) => streams.forEach((stream) => stream.resume()),
  });
  return { url: (await miniflare.ready).origin, kill: () => miniflare.dispose(), miniflare };
}
