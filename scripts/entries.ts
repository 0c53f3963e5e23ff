import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT: string = fileURLToPath(new URL("..", import.meta.url));

interface Manifest {
  readonly name: string;
  readonly exports: Record<string, string | { readonly default: string }>;
}

const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")) as Manifest;

interface Entry {
  /** The name that users import. */
  readonly specifier: string;
  /** Its key in `exports`. */
  readonly subpath: string;
  /** Its path without an extension, in the checkout and in dist/ alike. */
  readonly module: string;
  readonly source: string;
}

/** The build, the declarations and the tests all take their entries from `exports` in package.json. */
export const entries: readonly Entry[] = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  if (typeof target === "string") return [];
  const module = target.default.replace(/^\.\/dist\/(.*)\.js$/, "$1");
  return [{ specifier: manifest.name + subpath.slice(1), subpath, module, source: join(ROOT, `${module}.ts`) }];
});

/** `/cloudflare` imports a module that only workerd has. */
export const portableEntries: readonly Entry[] = entries.filter(({ subpath }) => subpath !== "./cloudflare");

/** For Vite's `resolve.alias`: the package's public names lead to its sources, so nothing needs a build first. */
export const sourceAliases: { find: RegExp; replacement: string }[] = entries.map(({ specifier, source }) => ({
  find: new RegExp(`^${specifier}$`),
  replacement: source,
}));
