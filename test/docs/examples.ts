import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { entries, ROOT } from "../../scripts/entries.js";

/** Below node_modules, so that the examples find their packages, and the linter does not find them. */
export const FOLDER = join(ROOT, "node_modules/.cache/examples");

export const PAGES = [
  "README.md",
  "CHANGELOG.md",
  ...(await readdir(join(ROOT, "docs"), { recursive: true })).flatMap((name) =>
    name.endsWith(".md") ? `docs/${name}` : [],
  ),
];

/**
 * The complete examples in the docs. One that starts with `// name.ts` is a file that others import. One that shows
 * a result, as `console.log(x); // => value`, is a program for Node. Any other is a fragment.
 */
export const EXAMPLES = [];
for (const page of PAGES) {
  const blocks = [...(await readFile(join(ROOT, page), "utf8")).matchAll(/^```tsx?\n(.*?)^```/gms)];
  for (const [i, [, code]] of blocks.entries()) {
    const name = /^\/\/ ([\w-]+\.tsx?)\b/.exec(code)?.[1];
    const results = [...code.matchAll(/\/\/ => (.*)/g)].map(([, result]) => result);
    if (name || results.length > 0)
      EXAMPLES.push({ file: name ?? `${page.replace(/\W/g, "-")}-${i + 1}.ts`, code, results });
  }
}

export async function writeExamples() {
  await rm(FOLDER, { recursive: true, force: true });
  await mkdir(FOLDER, { recursive: true });
  await writeFile(join(FOLDER, "package.json"), '{ "type": "module" }');
  for (const { file, code } of EXAMPLES) await writeFile(join(FOLDER, file), code, { flag: "wx" });
}

/** Resolves to the path of the bundle. */
export async function bundleExample(file, options) {
  const outfile = join(FOLDER, file.replace(/tsx?$/, "bundle.js"));
  const alias = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source]));
  await build({
    entryPoints: [join(FOLDER, file)],
    outfile,
    bundle: true,
    format: "esm",
    target: "es2022",
    jsx: "automatic",
    alias,
    ...options,
  });
  return outfile;
}

/** The block, in any language, that a page names in its first line, as `// name.js`, `# name.toml` or `<!-- name.svelte -->`. */
export async function fileIn(page, name) {
  const blocks = [
    ...(await readFile(join(ROOT, page), "utf8")).matchAll(/^```\w+\n((?:\/\/|#|<!--) ([\w./-]*\w).*?)^```/gms),
  ];
  const block = blocks.find(([, , named]) => named === name);
  if (!block) throw new Error(`${page} has no block named ${name}.`);
  return block[1];
}
