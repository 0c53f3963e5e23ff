import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus, machine, totalmem, type } from "node:os";
import { join } from "node:path";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { BENCH, ROOT } from "../build.js";

function versions(directory: string, names: string[]): string[] {
  return names.map((name) => {
    const manifest = readFileSync(join(directory, "node_modules", name, "package.json"), "utf8");
    return `${name} ${(JSON.parse(manifest) as { version: string }).version}`;
  });
}

/** The hardware and versions behind a run, as a Markdown list. */
export function describeMachine(): string {
  const browser = execFileSync(chromiumLaunchOptions().executablePath, ["--version"], { stdio: "pipe" }).toString();
  const hardware = [
    cpus()[0]?.model.trim(),
    `${availableParallelism()} cores`,
    `${Math.round(totalmem() / 2 ** 30)} GiB`,
  ];
  const runtimes = [`Node ${process.versions.node}`, `Chromium ${/[\d.]{5,}/.exec(browser)?.[0]}`];
  const langchain = ["@langchain/langgraph", "@langchain/langgraph-checkpoint", "@langchain/core", "langchain"];
  const peers = [
    "@langchain/langgraph-checkpoint-sqlite",
    "better-sqlite3",
    "@langchain/langgraph-checkpoint-postgres",
    "pg",
    "langgraph-checkpoint-cloudflare-d1",
  ];
  return [
    `- Machine: ${hardware.join(", ")}, ${type()} ${machine()}`,
    `- Runtimes: ${[...runtimes, ...versions(ROOT, ["workerd"])].join(", ")}`,
    `- LangChain: ${versions(ROOT, langchain).join(", ")}`,
    `- Peers: ${versions(BENCH, peers).join(", ")}`,
  ].join("\n");
}
