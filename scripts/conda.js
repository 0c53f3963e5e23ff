// Programs that the tests need from conda-forge. It is JavaScript so that Node 20 runs it.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

// Found through a package, since the benchmark runs this file from a bundle in another folder.
const CACHE = join(createRequire(import.meta.url).resolve("esbuild/package.json"), "../../.cache");

const ENVIRONMENTS = {
  node22: ["nodejs=22"],
  node24: ["nodejs=24"],
  postgres: ["postgresql=18"],
  python: ["python=3.13", "langgraph-sdk=0.3.12", "ruff"],
  // Only test/cli/fixtures/make.js needs these two. The older one's serializer can still write JSON.
  langgraph06: ["python=3.12", "langgraph=0.6.0", "langgraph-checkpoint=2.1.2", "langgraph-prebuilt=0.6.4"],
  langgraph11: ["python=3.12", "langgraph=1.1.3", "langchain=1.2.13", "numpy"],
};

/** The path of a program in one of these environments, which is installed on first use. */
export function condaProgram(environment, program) {
  const prefix = join(CACHE, environment);
  const path = join(prefix, "bin", program);
  if (existsSync(path)) return path;
  const packages = ENVIRONMENTS[environment];
  spawnSync("micromamba", ["create", "-y", "-q", "-p", prefix, "-c", "conda-forge", ...packages], { stdio: "inherit" });
  if (existsSync(path)) return path;
  throw new Error(`Could not install ${packages.join(", ")} from conda-forge. That needs micromamba on the PATH.`);
}
