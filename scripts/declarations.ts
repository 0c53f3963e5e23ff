import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { entries, ROOT } from "./entries.js";

/** Both write the files that they share, so the one with the usual globals comes last. */
export const DECLARATION_PROJECTS: readonly string[] = ["adapters/cloudflare", "scripts/tsconfig.build.json"];

const RELATIVE_IMPORT = /((?:from |import ?\(?)")(\.[^"]*)\.js"/g;

/** The declarations that the public types lead to, without their extension. Users need not install the others. */
function reachedFromEntries(dist: string): Set<string> {
  const reached = new Set(entries.map(({ module }) => join(dist, module)));
  // The loop also visits what it adds.
  for (const path of reached) {
    for (const [, , target = ""] of readFileSync(`${path}.d.ts`, "utf8").matchAll(RELATIVE_IMPORT)) {
      reached.add(join(dirname(path), target));
    }
  }
  return reached;
}

/** Writes the declarations of both module formats into `dist`. */
export function writeDeclarations(dist: string): void {
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  for (const project of DECLARATION_PROJECTS)
    execFileSync(process.execPath, [tsc, "-p", project, "--outDir", dist], { cwd: ROOT, stdio: "inherit" });
  const needed = reachedFromEntries(dist);
  for (const file of readdirSync(dist, { recursive: true, encoding: "utf8" })) {
    if (!file.endsWith(".d.ts")) continue;
    const path = join(dist, file.slice(0, -".d.ts".length));
    if (needed.has(path)) copyForCommonJs(path);
    else for (const extension of [".d.ts", ".d.ts.map"]) rmSync(path + extension);
  }

  // TypeScript's node10 resolution ignores `exports`. `typesVersions` in package.json leads it to these files.
  for (const { subpath, module } of entries.filter((entry) => entry.subpath !== ".")) {
    const file = join(dist, "node10", `${subpath}.d.cts`);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `export * from "${"../".repeat(subpath.split("/").length - 1)}${module}.cjs";\n`);
  }
}

/** In a `.d.cts` file, imports resolve to the CommonJS types of LangChain, as they do in a CommonJS application. */
function copyForCommonJs(path: string): void {
  const text = readFileSync(`${path}.d.ts`, "utf8")
    .replace(RELATIVE_IMPORT, '$1$2.cjs"')
    // Under node10 LangGraph's subpaths do not resolve. Its main entry has the same types.
    .replaceAll('"@langchain/langgraph/web"', '"@langchain/langgraph"')
    .replace(/\.d\.ts\.map\s*$/, ".d.cts.map\n");
  writeFileSync(`${path}.d.cts`, text);
  const map = JSON.parse(readFileSync(`${path}.d.ts.map`, "utf8")) as object;
  writeFileSync(`${path}.d.cts.map`, JSON.stringify({ ...map, file: `${basename(path)}.d.cts` }));
}
