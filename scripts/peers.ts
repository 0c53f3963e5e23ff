import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/**
 * Installs the peers in bench/, unless its lockfile has been installed to its end, for this version of Node. SQLite
 * compiles several times faster if it is not optimized, but a benchmark must not measure that build.
 */
export function installPeers(bench: string, { optimized = true } = {}): void {
  const lockfile = join(bench, "package-lock.json");
  const stamp = join(bench, "node_modules", `.installed-for-abi-${process.versions.modules}`);
  const quickStamp = `${stamp}-unoptimized`;
  const isCurrent = (path: string): boolean => existsSync(path) && readFileSync(path).equals(readFileSync(lockfile));
  if (isCurrent(stamp) || (!optimized && isCurrent(quickStamp))) return;
  console.error("Installing the peers. better-sqlite3 may compile for some minutes.");
  const env = { ...process.env, ...(!optimized && { CFLAGS: "-O0" }) };
  execFileSync("npm", ["ci", "--prefix", bench, "--no-audit", "--no-fund"], {
    cwd: bench,
    env,
    stdio: ["ignore", 2, 2],
  });
  copyFileSync(lockfile, optimized ? stamp : quickStamp);
}
