import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT: string = fileURLToPath(new URL("..", import.meta.url));

interface Manifest {
  readonly name: string;
  readonly exports: Record<string, string | { readonly default: string }>;
}

const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")) as Manifest;

/** Each name that users import, with the source file behind it. */
export const entries: readonly { specifier: string; source: string }[] = Object.entries(manifest.exports).flatMap(
  ([subpath, target]) => {
    if (typeof target === "string") return [];
    const source = join(ROOT, target.default.replace(/^\.\/dist\/(.*)\.js$/, "$1.ts"));
    return [{ specifier: manifest.name + subpath.slice(1), source }];
  },
);

/** For Vite's `resolve.alias`: the package's public names lead to its sources, so nothing needs a build first. */
export const sourceAliases: { find: RegExp; replacement: string }[] = entries.map(({ specifier, source }) => ({
  find: new RegExp(`^${specifier}$`),
  replacement: source,
}));
