import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Installs the peers in bench/, unless its lockfile has been installed to its end, for this version of Node. */
export function installPeers(bench: string): void {
  const lockfile = join(bench, "package-lock.json");
  const stamp = join(bench, "node_modules", `.installed-for-abi-${process.versions.modules}`);
  if (existsSync(stamp) && readFileSync(stamp).equals(readFileSync(lockfile))) return;
  console.error("Installing the peers. better-sqlite3 may compile for some minutes.");
  execFileSync("npm", ["ci", "--prefix", bench, "--no-audit", "--no-fund"], { cwd: bench, stdio: ["ignore", 2, 2] });
  copyFileSync(lockfile, stamp);
}
