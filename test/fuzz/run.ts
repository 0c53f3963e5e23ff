import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect } from "vitest";

/** Fuzzes in a process of its own, which is ended if it hangs or outgrows its heap. Resolves to a count of outcomes. */
export async function fuzz(target: "records" | "files" | "values" | "sync", seed: number, rounds: number) {
  // Below node_modules, so that it finds the packages that it leaves out.
  const outfile = `node_modules/.cache/fuzz/${target}-${seed}.mjs`;
  const name = "langgraph-checkpoint-edge";
  await build({
    entryPoints: ["test/fuzz/fuzz.ts"],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
    alias: {
      [`${name}/sync`]: "./src/sync/index.ts",
      [`${name}/agent`]: "./src/agent/index.ts",
      [name]: "./src/index.ts",
      [`${name}/memory`]: "./adapters/memory/index.ts",
    },
  });
  const args = ["--max-old-space-size=192", outfile, target, `${seed}`, `${rounds}`];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 60_000 + 200 * rounds });
  const { outcomes, peakMegabytes } = JSON.parse(stdout);
  // The heap's cap does not cover ArrayBuffers.
  expect(peakMegabytes).toBeLessThan(512);
  return outcomes;
}
