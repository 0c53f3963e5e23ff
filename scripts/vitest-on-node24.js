// Runs Vitest with these arguments on Node 24 or later. Earlier versions call a hook for every promise once LangGraph has
// set up its AsyncLocalStorage, which makes the suites take half as long again. It is JavaScript so that Node 20 runs it.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { condaProgram } from "./conda.js";

const node = Number.parseInt(process.versions.node) >= 24 ? process.execPath : condaProgram("node24", "node");
const vitest = fileURLToPath(new URL("../node_modules/vitest/vitest.mjs", import.meta.url));
process.exitCode = spawnSync(node, [vitest, "run", ...process.argv.slice(2)], { stdio: "inherit" }).status ?? 1;
