import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../build.js";
import { chart } from "./chart.js";
import { describeMachine } from "./machine.js";
import type { Series } from "./rows.js";

const [START, END] = ["<!-- figures:start -->", "<!-- figures:end -->"];

/** Replaces the figures in docs/benchmark.md, and the chart beside it. */
export function writeDocs(table: string, series: Series[]): void {
  const path = join(ROOT, "docs/benchmark.md");
  const page = readFileSync(path, "utf8");
  const [start, end] = [page.indexOf(START), page.indexOf(END)];
  if (start < 0 || end < start) throw new Error(`${path} must hold ${START} and then ${END}.`);
  writeFileSync(path, [page.slice(0, start) + START, describeMachine(), table, page.slice(end)].join("\n\n"));
  writeFileSync(join(ROOT, "docs/benchmark.svg"), chart(series));
}
