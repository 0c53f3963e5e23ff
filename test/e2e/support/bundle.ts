import { build } from "esbuild";
import { entries } from "../../../scripts/entries.js";

/** One ES module for a page or a Worker. The package's public names lead to its sources. */
export async function bundle(entry: string, target: "browser" | "workerd"): Promise<string> {
  const sources = new Map(entries.map(({ specifier, source }) => [specifier, source]));
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    write: false,
    format: "esm",
    platform: "browser",
    ...(target === "workerd" && { conditions: ["workerd", "worker"], external: ["cloudflare:*", "node:async_hooks"] }),
    plugins: [
      {
        name: "sources",
        setup: (bundler) =>
          bundler.onResolve({ filter: /^langgraph-checkpoint-edge/ }, ({ path }) => ({ path: sources.get(path) })),
      },
    ],
  });
  return outputFiles[0].text;
}
