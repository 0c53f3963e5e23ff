// Builds dist/, or the folder given: an ES module and a CommonJS file for each source file, with maps and declarations.
import { chmodSync, copyFileSync, rmSync } from "node:fs";
import { basename, isAbsolute, join } from "node:path";
import { type InputOptions, rolldown } from "rolldown";
import { writeDeclarations } from "./declarations.js";
import { entries, ROOT } from "./entries.js";

const dist = process.argv[2] ?? "dist";
const COMMAND = "src/cli/main";

/** The inspector's few kilobytes of Preact are copied in, so that a user of a saver need not install all of it. */
const isBuiltIn = (id: string): boolean => id.startsWith(".") || isAbsolute(id) || /^preact($|\/)/.test(id);

const OPTIONS: InputOptions = {
  platform: "neutral",
  tsconfig: "tsconfig.json",
  plugins: [{ name: "external", resolveId: (id) => (isBuiltIn(id) ? null : { id, external: true }) }],
  // An inlined constant can leave a bare import behind, which makes esbuild warn in a package without side effects.
  optimization: { inlineConst: false },
  checks: { bundlerTimings: false },
  experimental: { attachDebugInfo: "none" },
};

async function writeModules(input: string[], format: "esm" | "cjs", extension: string): Promise<void> {
  const bundle = await rolldown({ ...OPTIONS, input });
  await bundle.write({
    format,
    dir: dist,
    preserveModules: true,
    preserveModulesRoot: ROOT,
    // npm packs no folder named node_modules.
    entryFileNames: ({ name }) => `${name.replace(/^.*node_modules/, "vendor")}.${extension}`,
    sourcemap: true,
    // The tarball has the sources.
    sourcemapExcludeSources: true,
  });
  await bundle.close();
}

async function writeCommandPage(): Promise<void> {
  const bundle = await rolldown({ ...OPTIONS, input: join(ROOT, "src/inspector/page.ts") });
  await bundle.write({ file: join(dist, "inspector-page.js"), minify: true });
  await bundle.close();
}

if (basename(dist) !== "dist") throw new Error(`The build empties its folder, so that must be named dist: ${dist}`);
rmSync(dist, { recursive: true, force: true });
const sources = entries.map(({ source }) => source);
await writeModules([...sources, join(ROOT, `${COMMAND}.ts`)], "esm", "js");
await writeModules(sources, "cjs", "cjs");
await writeCommandPage();
chmodSync(join(dist, `${COMMAND}.js`), 0o755);
copyFileSync(join(ROOT, "node_modules/preact/LICENSE"), join(dist, "vendor/preact/LICENSE"));
writeDeclarations(dist);
