// Builds dist/, or the folder given: an ES module and a CommonJS file for each source file, with maps and declarations.
import { rmSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { type OutputOptions, rolldown } from "rolldown";
import { writeDeclarations } from "./declarations.js";
import { entries, ROOT } from "./entries.js";

const dist = process.argv[2] ?? "dist";

function output(format: "esm" | "cjs", extension: string): OutputOptions {
  return {
    format,
    dir: dist,
    preserveModules: true,
    preserveModulesRoot: ROOT,
    entryFileNames: `[name].${extension}`,
    sourcemap: true,
    // The tarball has the sources.
    sourcemapExcludeSources: true,
  };
}

if (basename(dist) !== "dist") throw new Error(`The build empties its folder, so that must be named dist: ${dist}`);
rmSync(dist, { recursive: true, force: true });
const bundle = await rolldown({
  input: entries.map(({ source }) => source),
  platform: "neutral",
  tsconfig: "tsconfig.json",
  plugins: [
    { name: "external", resolveId: (id) => (id.startsWith(".") || isAbsolute(id) ? null : { id, external: true }) },
  ],
  // An inlined constant can leave a bare import behind, which makes esbuild warn in a package without side effects.
  optimization: { inlineConst: false },
  checks: { bundlerTimings: false },
  experimental: { attachDebugInfo: "none" },
});
await bundle.write(output("esm", "js"));
await bundle.write(output("cjs", "cjs"));
await bundle.close();
writeDeclarations(dist);
