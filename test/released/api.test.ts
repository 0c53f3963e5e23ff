import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { DECLARATION_PROJECTS } from "../../scripts/declarations.js";
import { entries, ROOT } from "../../scripts/entries.js";
import { run, tool } from "../package/workspace.js";

/** What a declaration file declares, and where each name that it imports or passes on comes from. */
async function parse(file) {
  const declarations = new Map();
  const origins = new Map();
  const exported = [];
  for (const statement of (await readFile(file, "utf8")).trim().split(/\n(?=[a-z])/)) {
    const [, verb, names, from] = /^(import|export) (?:type )?\{(.*)\} from "(.*)";/.exec(statement) ?? [];
    const declared = /^(?:export )?(?:declare )?(?:abstract )?(?:class|interface|type|function|const) (\w+)/.exec(
      statement,
    )?.[1];
    const text = statement.replace(/^(export )?(declare )?/, "").replace(/\n *#private;/, "");
    // Each overload of a function is a statement of its own.
    if (declared) declarations.set(declared, [declarations.get(declared) ?? [], text].flat().join("\n"));
    const listed =
      names?.match(/\w[^,]*/g)?.map((name) =>
        name
          .replace(/^type /, "")
          .trim()
          .split(" as "),
      ) ?? [];
    for (const [original, name = original] of listed) {
      if (from.startsWith(".")) origins.set(name, [join(dirname(file), from.replace(/js$/, "d.ts")), original]);
      if (verb === "export") exported.push(name);
    }
    if (declared && statement.startsWith("export")) exported.push(declared);
  }
  return { declarations, origins, exported };
}

/** Adds a declaration, and those of this package that it names. */
async function gather(file, name, found) {
  const { declarations, origins } = await parse(file);
  if (origins.has(name)) return gather(...origins.get(name), found);
  const text = declarations.get(name);
  if (!text || found.has(text)) return;
  found.add(text);
  for (const word of new Set(text.match(/\b[A-Za-z_]\w*\b(?![?:(])/g))) await gather(file, word, found);
}

// A change here is a change to a promise. Accept it with `npx vitest run api.test --update`.
it("has the public API that the report records", async () => {
  const folder = await mkdtemp(join(tmpdir(), "declarations-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const flags = ["--emitDeclarationOnly", "--removeComments", "--declarationMap", "false", "--outDir", folder];
  for (const project of DECLARATION_PROJECTS) await run(ROOT, tool("tsc"), "-p", project, ...flags);
  const found = new Set();
  const lines = [];
  for (const { specifier, source } of entries) {
    const file = join(folder, relative(ROOT, source).replace(/ts$/, "d.ts"));
    const names = (await parse(file)).exported.sort((a, b) => a.localeCompare(b, "en"));
    const known = found.size;
    for (const name of names) await gather(file, name, found);
    lines.push(`== ${specifier}\n\nexports ${names.join(", ")}`, ...[...found].slice(known));
  }
  await expect(`${lines.join("\n\n")}\n`).toMatchFileSnapshot("./api-report.txt");
});

const RELEASES = ["0.2.0", "0.3.0"];

/** What a report promises, each with the name that a user would search for: entries, exports and members. */
function promisesOf(report: string): Map<string, string> {
  const promises = new Map();
  const heirs: [string, string][] = [];
  let entry, owner;
  for (const line of report.split("\n")) {
    if (line.startsWith("== ")) promises.set((entry = line.slice(3)), entry);
    const exported = /^exports (.*)/.exec(line)?.[1].split(", ") ?? [];
    for (const name of exported) promises.set(`${entry} exports ${name}`, name);
    owner = /^(?:abstract )?(?:class|interface|type|function|const) (\w+)/.exec(line)?.[1] ?? owner;
    const member = /^ +(?:(?:readonly|static|get|set|abstract) )*(\w+)\??[:(<]/.exec(line)?.[1];
    if (member) promises.set(`${owner}.${member}`, member);
    const bases = /^interface \w+(?:<.*>)? extends ([\w, ]+) \{/.exec(line)?.[1].split(", ") ?? [];
    for (const base of bases) heirs.push([owner, base]);
  }
  // An interface also promises what it inherits. The loop reaches the entries that it adds.
  for (const [promise, member] of promises) {
    for (const [heir, base] of heirs) if (promise === `${base}.${member}`) promises.set(`${heir}.${member}`, member);
  }
  return promises;
}

it.each(RELEASES)("has lost nothing of the API of %s that the changelog does not name", async (release) => {
  const read = (path) => readFile(join(import.meta.dirname, path), "utf8");
  const [released, current] = [await read(`api-${release}.txt`), await read("api-report.txt")].map(promisesOf);
  const [changes, older] = (await read("../../CHANGELOG.md")).split(`\n## ${release}\n`);
  expect([released.get("EdgeSaverOptions.scope"), older]).toEqual(["scope", expect.any(String)]);
  const isNamed = (name) => changes.includes(`\`${name}\``) || changes.includes(`\`${name}()\``);
  // The members of a type go with it.
  const unnamed = [...released].filter(([promise, name]) => {
    const owner = promise.split(".")[0];
    const ownerIsGone = ![...current.keys()].some((other) => other.startsWith(`${owner}.`));
    return !current.has(promise) && !isNamed(name) && !(ownerIsGone && isNamed(owner));
  });
  expect(unnamed.map(([promise]) => promise)).toEqual([]);
});

it("exports every type that the signature of a public function, method or option names", async () => {
  const report = await readFile(join(import.meta.dirname, "api-report.txt"), "utf8");
  const exported = [...report.matchAll(/^exports (.*)/gm)].flatMap(([, names]) => names.split(", "));
  const declared = [...report.matchAll(/^(?:abstract )?(?:class|interface|type) (\w+)/gm)].map(([, name]) => name);
  // These are only short names for other types, or parts that exported types are built from.
  const parts =
    "AlarmStorage Chunk D1StatementLike EventOf Fetch Fields HubOptions Labelled Payload ReadOptions Refusal " +
    "SQLiteStatementLike Saver Update WebCryptoKey";
  expect(declared.filter((name) => !exported.includes(name)).sort()).toEqual(parts.split(" "));
});
