import { spawnSync } from "node:child_process";
import { condaProgram } from "./conda.js";

const { status } = spawnSync(condaProgram("python", "ruff"), ["check", "--no-cache", "test"], { stdio: "inherit" });
process.exitCode = status ?? 1;
