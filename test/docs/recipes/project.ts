import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { entries, ROOT } from "../../../scripts/entries.js";
import { fileIn } from "../examples.js";

const NAME = "langgraph-checkpoint-edge";
const PAGE = "docs/recipes.md";

/** Installs this package in `folder` as its sources, so that a recipe's own configuration needs no alias. */
async function linkPackage(folder) {
  const target = join(folder, "node_modules", NAME);
  await mkdir(target, { recursive: true });
  const exports = {};
  for (const [i, { specifier, source }] of entries.entries()) {
    exports[specifier.replace(NAME, ".")] = `./${i}.js`;
    await writeFile(join(target, `${i}.js`), `export * from ${JSON.stringify(source)};`);
  }
  await writeFile(join(target, "package.json"), JSON.stringify({ name: NAME, type: "module", exports }));
}

/** The block of the recipes that has this text in it. */
export async function blockWith(text) {
  const blocks = [...(await readFile(join(ROOT, PAGE), "utf8")).matchAll(/^```\w+\n(.*?)^```/gms)];
  return blocks.find(([, code]) => code.includes(text))[1];
}

/**
 * A folder with these files of the recipes, and a model whose replies come from `reply(texts)`. A reply of `undefined`
 * never arrives. `prompts` lists the texts of each call.
 */
export async function recipeProject({ onTestFinished }, names, reply) {
  const prompts: string[][] = [];
  async function answer(request, response) {
    const texts = (await json(request)) as string[];
    prompts.push(texts);
    const fields = reply(texts, prompts);
    if (fields) response.setHeader("Access-Control-Allow-Origin", "*").end(JSON.stringify(fields));
  }
  // It closes no idle connection, which workerd could be about to use.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => void answer(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());

  const parent = await mkdtemp(join(tmpdir(), "recipe-"));
  onTestFinished(() => rm(parent, { recursive: true, maxRetries: 5 }));
  await symlink(join(ROOT, "node_modules"), join(parent, "node_modules"));
  const folder = join(parent, "app");
  await linkPackage(folder);
  const write = (name, text) => writeFile(join(folder, name), text);
  const model = await readFile(join(import.meta.dirname, "model.ts"), "utf8");
  await write("model.ts", model.replace("MODEL_URL", `http://127.0.0.1:${server.address().port}`));
  await write("package.json", '{ "type": "module" }');
  for (const name of names) await write(name, await fileIn(PAGE, name));
  return { folder, write, prompts };
}
