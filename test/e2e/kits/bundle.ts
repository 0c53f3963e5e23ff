// Bundles the code blocks of docs/kits.md with the packages of test/kits.
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import { entries, ROOT } from "../../../scripts/entries.js";
import { fileIn } from "../../docs/examples.js";

export const KITS = join(ROOT, "test/kits");

const manual: Plugin = {
  name: "manual",
  setup(bundler) {
    const svelte = () => createRequire(join(KITS, "package.json"))("svelte/compiler");
    bundler.onResolve({ filter: /^\.\// }, ({ path, namespace, importer }) =>
      namespace === "manual" || importer.endsWith("<stdin>") ? { path: path.slice(2), namespace: "manual" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "manual" }, async ({ path }) => {
      const code = await fileIn("docs/kits.md", path);
      const contents = path.endsWith(".svelte") ? svelte().compile(code, {}).js.code : code;
      return { contents, loader: "jsx", resolveDir: KITS };
    });
    bundler.onLoad({ filter: /\.svelte\.js$/ }, async ({ path }) => ({
      contents: svelte().compileModule(await readFile(path, "utf8"), {}).js.code,
    }));
  },
};

/** `contents` imports the blocks by their names, as `./name.js`. */
export async function bundleKit(contents: string): Promise<string> {
  const sources = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source]));
  const { outputFiles } = await build({
    stdin: { contents, loader: "jsx", resolveDir: KITS },
    absWorkingDir: KITS,
    bundle: true,
    write: false,
    format: "esm",
    jsx: "automatic",
    loader: { ".css": "empty" },
    // @langchain/react comes from the root, and must not bring a second React.
    alias: { ...sources, react: "react", "react-dom": "react-dom" },
    plugins: [manual],
  });
  return outputFiles[0].text;
}
