import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { cp, mkdir, readdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ROOT } from "../../scripts/entries.js";

export const readManifest = (folder: string) => JSON.parse(readFileSync(join(ROOT, folder, "package.json"), "utf8"));

const manifest = readManifest(".");

// `npm test` and git hooks export variables that would lead a child back to this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(GIT_|NODE_PATH$|npm_package_|npm_config_local_prefix$)/.test(name),
  ),
);

export function attempt(cwd: string, program: string, ...args: string[]): Promise<{ ok: boolean; output: string }> {
  return new Promise((resolve) => {
    execFile(program, args, { cwd, env, maxBuffer: 2 ** 26 }, (error, stdout) => {
      resolve({ ok: !error, output: error ? `${stdout}\n${error.message}` : stdout });
    });
  });
}

export async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const { ok, output } = await attempt(cwd, program, ...args);
  if (!ok) throw new Error(output);
  return output;
}

export function tool(name: string): string {
  return join(ROOT, "node_modules/.bin", name);
}

/** The working tree as a repository of its own, so that packing it never rebuilds the checkout's dist/. */
export async function snapshotRepository(directory: string): Promise<void> {
  const files = (await readdir(ROOT, { withFileTypes: true })).filter((entry) => entry.isFile());
  const names = files.map(({ name }) => name).filter((name) => !/^\.(git|dev\.vars)$|\.tgz$/.test(name));
  for (const name of [...names, "src", "adapters", "scripts", "docs"])
    await cp(join(ROOT, name), join(directory, name), { recursive: true });
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
  await run(directory, "git", "init", "--quiet");
  await run(directory, "git", "add", ".");
  await run(directory, "git", ...identity, "commit", "--quiet", "--message=Snapshot");
}

/** Builds and packs a snapshot with the checkout's tools, and returns the tarball's path. */
export async function pack(repository: string): Promise<string> {
  await symlink(join(ROOT, "node_modules"), join(repository, "node_modules"));
  await run(repository, "npm", "pack");
  return join(repository, `${manifest.name}-${manifest.version}.tgz`);
}

/** Each peer with the version that this checkout tests, as arguments for `npm install`. */
export function testedPeers({ optional }): string[] {
  return Object.keys(manifest.peerDependencies)
    .filter((name) => optional || !manifest.peerDependenciesMeta[name]?.optional)
    .map((name) => `${name}@${manifest.devDependencies[name]}`);
}

export function install(directory: string, ...packages: string[]): Promise<string> {
  return run(directory, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "--save-exact", ...packages);
}

/** An application with the fixtures and these packages. */
export async function createApp(directory: string, ...packages: string[]): Promise<string> {
  await mkdir(directory);
  await cp(join(import.meta.dirname, "fixtures"), directory, { recursive: true });
  await writeFile(join(directory, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await install(directory, ...packages);
  return directory;
}
