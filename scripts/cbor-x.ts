import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Plugin, rolldown } from "rolldown";
import { ROOT } from "./entries.js";

const FOLDER = join(ROOT, "node_modules/cbor-x");
const SPECIFIER = "cbor-x/index-no-eval";
const ENTRY = "\0entry";

/** The id of the module that `inlineCborX` makes. */
export const CBOR_X: string = "\0cbor-x";

/** The notice that must go with a copy of cbor-x, as a comment. */
export function cborXNotice(): string {
  const read = (name: string): string => readFileSync(join(FOLDER, name), "utf8");
  const { version } = JSON.parse(read("package.json")) as { version: string };
  return `/*\nPart of cbor-x ${version}, https://github.com/kriszyp/cbor-x\n\n${read("LICENSE").trim()}\n*/`;
}

async function shakenCopy(): Promise<string> {
  const noEval: Plugin = {
    name: "no-eval",
    resolveId: (id) => (id === ENTRY ? id : null),
    load: (id) =>
      id === ENTRY ? `export { Decoder, Encoder, Tag } from ${JSON.stringify(FOLDER + "/index.js")};` : null,
    // As in cbor-x's own no-eval build: the name is undefined, so its probe fails and it never compiles a reader.
    transform: (code) => code.replaceAll("new Function(", "new BlockedFunction("),
  };
  const bundle = await rolldown({ input: ENTRY, plugins: [noEval], experimental: { attachDebugInfo: "none" } });
  const { output } = await bundle.generate({ format: "esm" });
  await bundle.close();
  return output[0].code;
}

/**
 * Replaces cbor-x's no-eval build, a CommonJS file that no bundler can tree-shake, with the same code taken from its
 * ES modules. The build and the test suites both use it.
 */
export function inlineCborX(): Plugin & { enforce: "pre" } {
  return {
    name: "inline-cbor-x",
    enforce: "pre",
    resolveId: (id) => (id === SPECIFIER ? CBOR_X : null),
    load: (id) => (id === CBOR_X ? shakenCopy() : null),
  };
}
