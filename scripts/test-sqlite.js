// Runs the SQLite tests on both drivers, and passes its arguments on to Vitest. It is JavaScript so that Node 20 runs it.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { condaProgram } from "./conda.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

function hasSqlite(node) {
  return spawnSync(node, ["--eval", 'require("node:sqlite")']).status === 0;
}

function fail(message) {
  console.error(message);
  process.exit(1);
}

/** The Node that SQLITE_NODE names, or this one, or else one from conda-forge. */
function nodeWithSqlite() {
  const named = process.env.SQLITE_NODE;
  if (named) return hasSqlite(named) ? named : fail(`SQLITE_NODE is ${named}, which is not a Node with node:sqlite.`);
  return hasSqlite(process.execPath) ? process.execPath : condaProgram("node22", "node");
}

function vitest(node, project, stdio) {
  const args = ["run", "--config", "test/config/sqlite.config.ts", "--project", project, ...process.argv.slice(2)];
  return spawn(node, ["node_modules/vitest/vitest.mjs", ...args], { cwd: ROOT, stdio });
}

// They run side by side, since better-sqlite3 may first compile for minutes. Its report is held until the other's ends.
const builtIn = vitest(nodeWithSqlite(), "node:sqlite", "inherit");
const better = vitest(process.execPath, "better-sqlite3", ["ignore", "pipe", "inherit"]);
const [report, ...exits] = await Promise.all([text(better.stdout), once(builtIn, "exit"), once(better, "exit")]);
process.stdout.write(report);
process.exitCode = exits.every(([code]) => code === 0) ? 0 : 1;
