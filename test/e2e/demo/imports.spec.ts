import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { expect, test } from "@playwright/test";
import { entries, ROOT } from "../../../scripts/entries.js";

const DEMO = join(ROOT, "demo");

test("the demo reaches the package only by its public names", () => {
  const sources = readdirSync(DEMO, { recursive: true, encoding: "utf8" }).filter(
    (name) => /\.tsx?$/.test(name) && !name.includes("node_modules"),
  );
  const imports = sources.flatMap((source) =>
    Array.from(readFileSync(join(DEMO, source), "utf8").matchAll(/(?:from |import[ (])"(.+?)"/g), ([, name]) =>
      name.startsWith(".") ? join(DEMO, dirname(source), name) : name,
    ),
  );
  const outside = imports.filter((name) => name.startsWith(ROOT) && !name.startsWith(DEMO + sep));
  const ofPackage = new Set(imports.filter((name) => name.startsWith("langgraph-checkpoint-edge")));

  expect(outside).toEqual([]);
  expect(ofPackage).toContain("langgraph-checkpoint-edge/agent");
  expect(entries.map(({ specifier }) => specifier)).toEqual(expect.arrayContaining([...ofPackage]));
});
