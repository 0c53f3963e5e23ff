import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { condaProgram } from "../../scripts/conda.js";
import { host } from "./host.js";

const SCRIPT = fileURLToPath(new URL("tour.py", import.meta.url));

it.each(["sync", "async"])("serves each call of Python's %s client", async (kind) => {
  const python = condaProgram("python", "python");
  const { apiUrl, errors } = await host();
  const { stdout } = await promisify(execFile)(python, [SCRIPT, apiUrl, kind], { env: { NO_PROXY: "*" } });
  expect(stdout.trim().split("\n")).toEqual([
    "assistants",
    "threads",
    "runs",
    "threadless",
    "cancels",
    "crons",
    "store",
  ]);
  expect(errors.map(({ message }) => message)).toEqual(["The model failed."]);
});
