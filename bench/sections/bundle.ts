import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { BUILD, NAME } from "../build.js";
import { type Findings, type Row, row, size } from "../report/rows.js";

/** LangChain is left out, since an application that runs a graph has it already. */
async function sizeOf(name: string, entry: string): Promise<Row> {
  const { outputFiles } = await build({
    stdin: { contents: `export { ${name} } from "${NAME}/${entry}";`, resolveDir: BUILD },
    bundle: true,
    minify: true,
    format: "esm",
    external: ["@langchain/*"],
    tsconfigRaw: {},
    write: false,
  });
  const { contents } = outputFiles[0];
  const gzipped = gzipSync(contents, { level: 9 }).length;
  return row(`${name} with its dependencies, gzipped`, `${size(contents.length)} minified`, gzipped / 1000, " kB");
}

export async function bundleShare(): Promise<Findings> {
  return { rows: [await sizeOf("IndexedDBSaver", "indexeddb"), await sizeOf("connect", "client")] };
}
