import { execFileSync } from "node:child_process";
import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
import { expect, it } from "vitest";
import { entries } from "../../scripts/entries.js";
import { fileIn } from "../docs/examples.js";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";
import { connect, DRIVER, SQLITE_PEERS } from "./driver.js";
import { testFile } from "./harness.js";

/** Bundles an example beside the peers, where it finds them, and resolves to the function that runs it in `cwd`. */
async function example(name, cwd) {
  const folder = join(SQLITE_PEERS, ".build/docs", name);
  const outfile = join(folder, "bundle.js");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "graph.ts"), await fileIn("README.md", "graph.ts"));
  writeFileSync(join(folder, name), await fileIn("docs/savers.md", name));
  const alias = Object.fromEntries(entries.map(({ specifier, source }) => [specifier, source]));
  const options = { bundle: true, format: "esm", platform: "node", packages: "external" } as const;
  await build({ ...options, entryPoints: [join(folder, name)], outfile, alias });
  return () => execFileSync(process.execPath, ["--no-warnings", outfile], { cwd, encoding: "utf8" }).trim();
}

if (DRIVER === "node:sqlite") {
  it("has a script whose chat goes on each time it runs", { timeout: 300_000 }, async () => {
    const run = await example("script.js", testFile().folder);
    expect([run(), run()]).toEqual(["Message 2", "Message 4"]);
  });
} else {
  it("has a script that moves in from LangGraph's SqliteSaver", { timeout: 300_000 }, async () => {
    const { folder, path, connect: connectToNew } = testFile();
    const peers = createRequire(join(SQLITE_PEERS, "package.json"));
    const entry = peers.resolve("@langchain/langgraph-checkpoint-sqlite").replace(/cjs$/, "js");
    const { SqliteSaver } = await import(pathToFileURL(entry).href);
    const oldPath = join(folder, "checkpoints.db");
    const old = connect(oldPath);
    await chat(new SqliteSaver(old)).play(20);
    await chat(new SqliteSaver(old), { threadId: "other" }).play(1);
    await chat(new SqliteSaver(old), { threadId: 42 }).play(1);
    old.close();

    const run = await example("move-in.js", folder);
    expect(run()).toBe("{ threads: 3, checkpoints: 110 }");
    expect(statSync(oldPath).size / statSync(path).size).toBeGreaterThan(10);
    const saver = new SQLiteSaver(connectToNew());
    assertSameMessages(await chat(saver).turn(21), expectedMessages(21));
    assertSameMessages(await chat(saver, { threadId: "other" }).read(), expectedMessages(1));
    assertSameMessages(await chat(saver, { threadId: 42 }).read(), expectedMessages(1));
  });
}
