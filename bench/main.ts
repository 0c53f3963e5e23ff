import { installPeers } from "../scripts/peers.js";
import { BENCH, buildPackage } from "./build.js";
import { writeDocs } from "./report/docs.js";
import { beginSection, endProgress } from "./report/progress.js";
import { type Findings, table } from "./report/rows.js";
import { bundleShare } from "./sections/bundle.js";
import { d1 } from "./sections/d1.js";
import { durableObject } from "./sections/durable-object.js";
import { files } from "./sections/files.js";
import { growth } from "./sections/growth.js";
import { indexeddb } from "./sections/indexeddb.js";
import { memory } from "./sections/memory.js";
import { migration } from "./sections/migration.js";
import { postgres } from "./sections/postgres.js";
import { server } from "./sections/server.js";
import { shapes } from "./sections/shapes.js";
import { sqlite } from "./sections/sqlite.js";
import { store } from "./sections/store.js";
import { sync } from "./sections/sync.js";

const SECTIONS: Record<string, [title: string, run: () => Promise<Findings>]> = {
  memory: ["Node, at turn 200", memory],
  sqlite: ["A SQLite file in Node, at turn 200", sqlite],
  postgres: ["Postgres in Node, at turn 200", postgres],
  indexeddb: ["IndexedDB in Chromium, at turn 200", indexeddb],
  d1: ["D1, a new saver each turn, at turn 60", d1],
  "durable-object": ["Durable Object", durableObject],
  growth: ["Growth, in memory", growth],
  shapes: ["Other shapes: bytes / budget", shapes],
  files: ["Editing a file, in memory", files],
  server: ["agentServer", server],
  sync: ["Sync, with the hub on D1", sync],
  store: ["10,000 vectors of 384 dimensions", store],
  migrate: ["migrate, from SqliteSaver and back", migration],
  bundle: ["Browser bundle", bundleShare],
};

const args = process.argv.slice(2);
const write = args.includes("--write");
const chosen = args.filter((arg) => arg !== "--write");
// The published figures come from one run, so --write takes no sections.
if (chosen.some((name) => !Object.hasOwn(SECTIONS, name)) || (write && chosen.length > 0)) {
  console.error(`Usage: npm run bench -- [--write | section...]\nSections: ${Object.keys(SECTIONS).join(" ")}`);
  process.exit(2);
}
// An exit, unlike a signal, removes the stores on disk.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

// The peers can take minutes to compile, and the server and sync are compared with none of them.
if (!["server", "sync"].includes(chosen.join())) installPeers(BENCH);
buildPackage();

const findings: (Findings & { title: string })[] = [];
const failed: string[] = [];
for (const [name, [title, run]] of Object.entries(SECTIONS)) {
  if (chosen.length > 0 && !chosen.includes(name)) continue;
  beginSection(name);
  try {
    findings.push({ title, ...(await run()) });
  } catch (error) {
    console.error(`\nThe section ${name} failed.`, error);
    failed.push(name);
  }
}
endProgress();

const figures = table(findings);
console.log(figures);
if (failed.length > 0) {
  console.error(`Failed: ${failed.join(", ")}.${write ? " Nothing was written." : ""}`);
  process.exitCode = 1;
} else if (write)
  writeDocs(
    figures,
    findings.flatMap(({ series }) => series ?? []),
  );
