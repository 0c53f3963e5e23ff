import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { chromium } from "playwright";
import { describe, expect, it, vi } from "vitest";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { KillableWorkerd } from "../e2e/support/workerd.js";
import { run, tool } from "../package/workspace.js";
import { prose, randomFor } from "../support/prose.js";
import { fileIn } from "./examples.js";
import { blockWith, recipeProject } from "./recipes/project.js";

/** Miniflare's own workerd is too old for the Agents SDK: it gives an alarm no object name. */
const CURRENT_WORKERD = createRequire(import.meta.url)("workerd-current").default;

const until = (check) => vi.waitFor(check, { timeout: 120_000, interval: 100 });
const callsOn = (prompts, text) => prompts.filter((texts) => texts.at(-1) === text).length;
const call = (name, args) => ({ content: "", tool_calls: [{ id: crypto.randomUUID(), name, args }] });

/** Repeats all that it was told. It hangs the first time that it hears "Slow". */
function echo(texts, prompts) {
  if (texts.at(-1) === "Slow" && callsOn(prompts, "Slow") === 1) return undefined;
  return { content: `(${texts.join(" ")})` };
}

/** Writes a file and delegates to a subagent, which hangs the first time. Later it finds and reads both their files. */
function researcher(texts, prompts) {
  const last = texts.at(-1);
  if (last === "Research") return call("write_file", { file_path: "/plan.md", content: "The plan." });
  if (last.includes("/plan.md") && texts.length === 3) {
    return call("task", { subagent_type: "general-purpose", description: "Dig" });
  }
  if (last === "Dig") {
    return callsOn(prompts, "Dig") === 1 ? undefined : call("write_file", { file_path: "/dug.md", content: "Gold." });
  }
  if (texts[0] === "Dig") return { content: "Dug" };
  if (last === "List") return call("glob", { pattern: "*.md" });
  if (last === "Read") return call("read_file", { file_path: "/dug.md" });
  return { content: last };
}

/** `ask` sends a message, and `crash` ends the runtime and starts it again. */
async function expectResearchToSurvive(prompts, ask, crash) {
  const cutOff = ask("Research").then(
    (reply) => expect.fail(`The run ended with: ${reply}`),
    () => {},
  );
  await Promise.race([cutOff, until(() => expect(callsOn(prompts, "Dig")).toBe(1))]);
  await crash();
  await cutOff;
  await until(() => expect(callsOn(prompts, "Dug")).toBe(1));
  expect((await ask("List")).match(/\/\w+\.md/g).sort()).toEqual(["/dug.md", "/plan.md"]);
  expect(await ask("Read")).toContain("Gold.");
  expect(callsOn(prompts, "Research")).toBe(1);
}

/** Bundles a recipe with Wrangler, by its own configuration, and serves it. */
async function workerOf(test, main, objects, reply) {
  const { folder, write, prompts } = await recipeProject(test, [main], reply);
  const config = await blockWith(`main = "${main}"`);
  await write("wrangler.toml", config);
  const quiet = ["WRANGLER_SEND_METRICS=false", "WRANGLER_HIDE_BANNER=true"];
  await run(folder, "env", ...quiet, tool("wrangler"), "deploy", "--dry-run", "--outdir", "out");
  const script = await readFile(join(folder, "out", main.replace(/ts$/, "js")), "utf8");
  const flags = JSON.parse(/_flags = (.*)/.exec(config)[1]);
  const worker = new KillableWorkerd({ script, objects, flags, program: CURRENT_WORKERD });
  test.onTestFinished(() => worker.dispose());
  await worker.start();
  return {
    prompts,
    post: async (path, body) => (await fetch(worker.url + path, { method: "POST", body })).text(),
    crash: () => worker.kill().then(() => worker.start()),
  };
}

/** Resolves to the address of the page. */
async function serveWithVite(test, cwd, command) {
  if (command === "build") await run(cwd, "env", "NODE_ENV=production", tool("vite"), "build");
  const args = [command === "build" ? "preview" : "dev", "--host", "127.0.0.1", "--port", "0"];
  const vite = spawn(tool("vite"), args, { cwd, env: { ...process.env, NODE_ENV: "development", NO_COLOR: "1" } });
  const ended = once(vite, "exit");
  test.onTestFinished(async () => {
    vite.kill();
    await ended;
  });
  let output = "";
  for (const stream of [vite.stdout, vite.stderr]) stream.on("data", (chunk) => (output += chunk));
  await until(() => expect(output).toContain("http://"));
  return /http:\S+/.exec(output)[0];
}

const CONFIG = { configurable: { thread_id: "chat" } };

/** Has 20 long turns with the agent that `code` makes. */
async function longChat(test, code) {
  const said = [];
  const say = (length) => said[said.push(prose(randomFor(said.length), length)) - 1];
  const reply = (texts) => ({ content: texts.at(-1) === said.at(-1) ? say(2000) : "A summary." });
  const { folder, prompts } = await recipeProject(test, [], reply);
  const outfile = join(folder, "bundle.js");
  const stdin = { contents: code, loader: "ts", resolveDir: folder } as const;
  await build({ stdin, outfile, bundle: true, format: "esm", platform: "node", packages: "external" });
  const { summarizingAgent } = await import(pathToFileURL(outfile).href);
  const saver = new InMemorySaver();
  const agent = summarizingAgent(saver);
  for (let turn = 0; turn < 20; turn++) await agent.invoke({ messages: say(12_000) }, CONFIG);
  return { said, prompts, saver, agent };
}

// They run side by side, since most of their time is spent waiting for real alarms.
describe.concurrent("the recipe", { timeout: 400_000 }, () => {
  it("for deepagents in a Worker finishes a subagent's work after a crash, with no request", async (test) => {
    const { prompts, post, crash } = await workerOf(test, "deep-worker.ts", { RESEARCHER: "Researcher" }, researcher);
    await expectResearchToSurvive(prompts, (text) => post("/one", text), crash);
    expect(await post("/two", "List")).not.toContain("/plan.md");
  });

  it.for(["dev", "build"])(
    "for deepagents in a browser goes on after a reload, with vite %s",
    async (command, test) => {
      const files = ["deep-page.ts", "stand-ins.ts", "vite.config.js"];
      const { folder, write, prompts } = await recipeProject(test, files, researcher);
      await write(
        "index.html",
        '<script type="module">import { ask } from "./deep-page.ts"; window.ask = ask;</script>',
      );
      const url = await serveWithVite(test, folder, command);
      const browser = await chromium.launch(chromiumLaunchOptions());
      test.onTestFinished(() => browser.close());
      const page = await browser.newPage();
      const errors = [];
      page.on("pageerror", (error) => errors.push(error));
      await page.goto(url, { timeout: 0 });
      expect(errors).toEqual([]);
      const ask = (text) => page.evaluate((text) => window.ask(text), text);
      await expectResearchToSurvive(prompts, ask, () => page.reload({ timeout: 0 }));
    },
  );

  it("for the Agents SDK finishes a run after a crash, through the SDK's scheduler", async (test) => {
    const { prompts, post, crash } = await workerOf(test, "assistant.ts", { Assistant: "Assistant" }, echo);
    expect(await post("/agents/assistant/one", "Hi")).toBe("(Hi)");
    const cutOff = post("/agents/assistant/one", "Slow").catch(() => "cut off");
    await until(() => expect(callsOn(prompts, "Slow")).toBe(1));
    await crash();
    expect(await cutOff).toBe("cut off");
    await until(() => expect(callsOn(prompts, "Slow")).toBe(2));
    expect(await post("/agents/assistant/one", "Bye")).toBe("(Hi (Hi) Slow (Hi (Hi) Slow) Bye)");
    expect(await post("/agents/assistant/two", "Hi")).toBe("(Hi)");
  });

  it("for an extension finishes a run after its worker is stopped, woken by its alarm", async (test) => {
    const { folder, write, prompts } = await recipeProject(test, ["background.ts"], echo);
    await write("manifest.json", await blockWith('"manifest_version"'));
    await write("popup.html", "");
    const files = { entryPoints: [join(folder, "background.ts")], outfile: join(folder, "background.js") };
    await build({ ...files, bundle: true, format: "esm" });
    const { executablePath, args } = chromiumLaunchOptions();
    const context = await chromium.launchPersistentContext("", {
      executablePath,
      args: [...args, `--load-extension=${folder}`],
      ignoreDefaultArgs: ["--disable-extensions"],
    });
    test.onTestFinished(() => context.close());
    await until(() => expect(context.serviceWorkers()).toHaveLength(1));
    const popup = await context.newPage();
    await popup.goto(context.serviceWorkers()[0].url().replace("background.js", "popup.html"));
    const send = (text) => popup.evaluate((text) => chrome.runtime.sendMessage(text), text);
    const alarms = () => popup.evaluate(() => chrome.alarms.getAll());

    expect(await until(() => send("Hi"))).toEqual({ reply: "(Hi)" });
    const cutOff = send("Slow").catch(() => "cut off");
    await until(() => expect(callsOn(prompts, "Slow")).toBe(1));
    const devtools = await context.newCDPSession(popup);
    await devtools.send("ServiceWorker.enable");
    await devtools.send("ServiceWorker.stopAllWorkers");
    expect(await cutOff).toBe("cut off");
    expect(await alarms()).toHaveLength(1);
    await until(() => expect(callsOn(prompts, "Slow")).toBe(2));
    expect(await send("Bye")).toEqual({ reply: "(Hi (Hi) Slow (Hi (Hi) Slow) Bye)" });
    await until(async () => expect(await alarms()).toEqual([]));
  });

  it("for a transcript keeps every message through summaries and a prune, and stores each once", async (test) => {
    const recipe = await fileIn("docs/recipes.md", "summarizing-agent.ts");
    const { said, prompts, saver, agent } = await longChat(test, recipe);
    const control = await longChat(test, recipe.replace("...added]", "]"));
    expect(await control.agent.graph.getState(CONFIG)).toMatchObject({ values: { transcript: [] } });
    expect((await saver.usage()).bytes / (await control.saver.usage()).bytes).toBeLessThan(1.15);
    expect(Math.max(...prompts.map((texts) => texts.length))).toBeLessThan(20);

    await saver.pruneThread("chat", { keepLast: 1 });
    const { messages, transcript } = (await agent.graph.getState(CONFIG)).values;
    expect(messages[0].text).toContain("A summary.");
    expect(transcript.map(({ text }) => said.indexOf(text))).toEqual([...Array(40).keys()]);
  });
});
