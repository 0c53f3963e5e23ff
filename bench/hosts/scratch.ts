import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { BUILD } from "../build.js";

/** A directory that goes when the run ends. It is in the checkout, since the system's own may be held in memory. */
export function scratch(): string {
  mkdirSync(join(BUILD, "data"), { recursive: true });
  const directory = mkdtempSync(join(BUILD, "data", "store-"));
  if (directories.length === 0) process.once("exit", removeAll);
  directories.push(directory);
  return directory;
}

const directories: string[] = [];

function removeAll(): void {
  for (const directory of directories) rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
}
