// Builds dist/: an ES module and a CommonJS file for each source file, with source maps and declarations.
import { isAbsolute } from "node:path";
import { defineConfig, type OutputOptions } from "rolldown";
import { CBOR_X, cborXNotice, inlineCborX } from "./scripts/cbor-x.js";
import { writeDeclarations } from "./scripts/declarations.js";
import { entries, ROOT } from "./scripts/entries.js";

const dist = process.env.DIST ?? "dist";

function output(format: "esm" | "cjs", extension: string): OutputOptions {
  return {
    format,
    dir: dist,
    preserveModules: true,
    preserveModulesRoot: ROOT,
    entryFileNames: ({ facadeModuleId }) => `${facadeModuleId === CBOR_X ? "vendor/cbor-x" : "[name]"}.${extension}`,
    banner: ({ facadeModuleId }) => (facadeModuleId === CBOR_X ? cborXNotice() : ""),
    sourcemap: true,
    // The tarball has the sources.
    sourcemapExcludeSources: true,
  };
}

export default defineConfig({
  input: entries.map(({ source }) => source),
  platform: "neutral",
  tsconfig: "tsconfig.json",
  plugins: [
    inlineCborX(),
    { name: "external", resolveId: (id) => (id.startsWith(".") || isAbsolute(id) ? null : { id, external: true }) },
    {
      name: "declarations",
      writeBundle: ({ format }) => (format === "cjs" ? writeDeclarations(dist) : undefined),
    },
  ],
  checks: { bundlerTimings: false },
  // The command is silent, since it would list a thousand files. So a warning must fail it.
  onLog: (level, log, handle) => handle(level === "warn" ? "error" : level, log),
  experimental: { attachDebugInfo: "none" },
  output: [output("esm", "js"), output("cjs", "cjs")],
});
