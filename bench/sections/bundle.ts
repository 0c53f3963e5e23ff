import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { BUILD, NAME } from "../build.js";
import { type Findings, row, size } from "../report/rows.js";

/** LangChain is left out, since an application that runs a graph has it already. */
export async function bundleShare(): Promise<Findings> {
  const { outputFiles } = await build({
    stdin: { contents: `export { IndexedDBSaver } from "${NAME}/indexeddb";`, resolveDir: BUILD },
    bundle: true,
    minify: true,
    format: "esm",
    external: ["@langchain/*"],
    tsconfigRaw: {},
    write: false,
  });
  const { contents } = outputFiles[0];
  const gzipped = gzipSync(contents, { level: 9 }).length;
  const measure = "IndexedDBSaver with its dependencies, gzipped";
  return { rows: [row(measure, `${size(contents.length)} minified`, gzipped / 1000, " kB")] };
}
