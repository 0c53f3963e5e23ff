import { join } from "node:path";
import { build } from "esbuild";
import { entries, ROOT } from "../../scripts/entries.js";

/** Below node_modules, where a bundle finds its packages. */
export const FOLDER = join(ROOT, "node_modules/.cache/postgres-tests");

/** Bundles a program with the package's sources, and resolves to the path of the result. */
export async function bundle(entry, name, options = {}) {
  const outfile = join(FOLDER, `${name}.mjs`);
  const alias = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source]));
  const banner = { js: 'import { createRequire } from "node:module"; const require = createRequire("/");' };
  await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    alias,
    banner,
    ...options,
  });
  return outfile;
}
