import { copyFile, mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { entries, portableEntries } from "../../scripts/entries.js";
import { attempt, tool } from "./workspace.js";

/** Compiles a project inside `app` that uses every entry. `output` lists the files that the compiler read. */
export async function compile(app: string, version: 5 | 7, { type, options, files = [], inWorkers = false }) {
  const project = await mkdtemp(join(app, "project-"));
  const compilerOptions = { strict: true, noEmit: true, target: "ES2022", types: [], ...options };
  const contents = {
    "package.json": JSON.stringify({ type }),
    "tsconfig.json": JSON.stringify({ compilerOptions, files: ["usage.ts", "entries.ts", ...files] }),
    "entries.ts": (inWorkers ? entries : portableEntries)
      .map(({ specifier }, i) => `export * as entry${i} from "${specifier}";`)
      .join("\n"),
  };
  for (const [name, text] of Object.entries(contents)) await writeFile(join(project, name), text);
  await copyFile(join(app, "usage.ts"), join(project, "usage.ts"));
  const { output } = await (version === 5
    ? attempt(project, process.execPath, "../tsc5.cjs")
    : attempt(project, tool("tsc"), "--listFiles", "--pretty", "false"));

  // skipLibCheck would skip our declarations too. So it is off, and errors in other packages' files are set aside.
  const inOtherPackage = /^\S*node_modules\/(?!langgraph-checkpoint-edge\/)/;
  const errors = output.split("\n").filter((line) => line.includes("error TS") && !inOtherPackage.test(line));
  return { errors, output };
}
