import { once } from "node:events";
import { copyFile, cp, readdir, readFile, writeFile } from "node:fs/promises";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { build } from "esbuild";
import { ROOT } from "../../../scripts/entries.js";
import { freePort } from "../../../scripts/ports.js";
import { tool } from "../../package/workspace.js";
import { repeatingDropped, startServer } from "../demo/support/server.js";
import { addressOf, expect, HOSTILE, test } from "./fixtures.js";

const idsOf = (threads) => threads.map(({ threadId }) => threadId);

test("it has help, and refuses wrong usage with the code 2", async ({ cli }) => {
  expect(await cli("--help")).toMatchObject({ code: 0, err: "", out: expect.stringContaining("import SOURCE TARGET") });
  expect((await cli("prune --help")).out).toContain("--keep-last N");
  for (const [args, said] of [
    ["", "Name a command"],
    ["list agent.db", 'no command "list"'],
    ["show agent.db", "show FILE THREAD"],
    ["threads agent.db --keep-last 1", "no option --keep-last"],
    ["prune agent.db", "--keep-last 10"],
    ["prune agent.db --keep-last 0", "at least 1"],
    ["threads agent.db --table-prefix a;b", "--table-prefix must be"],
  ]) {
    expect(await cli(args), args).toMatchObject({ code: 2, out: "", err: expect.stringContaining(said) });
  }
});

test("it lists and shows threads, and leaves the file as it is", async ({ cli, json, folder }) => {
  const before = await readFile(join(folder, "agent.db"));
  const { out, err } = await cli("threads agent.db");
  expect(err).toBe("");
  expect(out).toMatch(
    /^THREAD +LAST USED +CHECKPOINTS +RUN +TITLE\nkettle .* interrupted +Late kettle\nreminder .* waiting .*\nbilling .* failed /,
  );
  expect(await json("threads agent.db --search INVOICE")).toMatchObject([{ threadId: "billing", checkpoints: 2 }]);
  expect(await json("threads agent.db --limit 2")).toHaveLength(2);

  expect((await cli("show agent.db kettle")).out).toMatch(
    /Next +reply\n.*human +I want a refund.*interrupt +\{action: "refund", amount: 59\}/s,
  );
  expect((await cli("show agent.db billing")).out).toMatch(/failed +Error: The billing service is down/);
  expect((await cli("show agent.db reminder")).out).toContain("waiting (due 2099-01-02 12:00:00)");
  const { checkpoint } = await json("show agent.db kettle");
  expect(checkpoint.values.messages.at(-1)).toMatchObject({ type: "human", content: "I want a refund" });
  expect(checkpoint.values.order.placed).toEqual({ $type: "Date", value: "1970-01-01T00:00:00.000Z" });
  expect(
    (await json(`show agent.db kettle --checkpoint ${checkpoint.parent}`)).checkpoint.values.messages,
  ).toHaveLength(4);

  expect(await json("verify agent.db")).toEqual({ ok: true, threads: 4, items: 1, problems: [] });
  await json("export agent.db kettle -o kettle.thread");
  expect((await readFile(join(folder, "agent.db"))).equals(before)).toBe(true);
  expect(await readdir(folder)).toEqual(["agent.db", "kettle.thread"]);
});

test("a thread's text stays text in the terminal", async ({ cli, json, application }) => {
  await application().call(({ saver, HOSTILE }) => saver.updateThread(HOSTILE, { [HOSTILE]: 1 }));
  for (const args of [
    ["threads", "agent.db"],
    ["show", "agent.db", "hostile"],
    ["show", "agent.db", HOSTILE],
    ["show", "agent.db", `${HOSTILE}?`],
  ]) {
    for (const more of [[], ["--json"]]) {
      const { out, err } = await cli([...args, ...more]);
      expect(out + err).toContain("\\u009b");
      expect(out + err).not.toMatch(/[^\n\P{Cc}]|\u202e|^forged/mu);
    }
  }
  expect((await json("show agent.db hostile")).title).toBe(HOSTILE);
});

test("it reads and prunes while the application has the file open", async ({ cli, json, application }) => {
  const { call } = application();
  await call(({ seedLong, saver }) => seedLong(saver, "fresh", 5, 5));
  await call(({ database }) => database.exec("BEGIN IMMEDIATE"));
  expect(idsOf(await json("threads agent.db"))[0]).toBe("fresh");
  expect(await cli("prune agent.db --keep-last 1")).toMatchObject({
    code: 1,
    err: expect.stringContaining("agent.db is locked"),
  });
  await call(({ database }) => database.exec("COMMIT"));

  expect(await json("prune agent.db fresh --keep-last 2")).toMatchObject({ threads: 1, checkpoints: 3 });
  expect((await json("prune agent.db --keep-last 1")).threads).toBeGreaterThan(2);
  const reply = await call(async ({ agentOn, saver, Command }) => {
    const state = await agentOn(saver).invoke(new Command({ resume: "granted" }), {
      configurable: { thread_id: "kettle" },
    });
    return state.messages.at(-1).text;
  });
  expect(reply).toBe("The refund is granted.");
});

test("it takes a scope, a table prefix and a key, and says which are missing", async ({ cli, json, application }) => {
  await application("shop.db").call(({ seedLong, saverWith }) =>
    seedLong(
      saverWith({ scope: "ann", tablePrefix: "shop_", encryption: { key: new Uint8Array(32).fill(7) } }),
      "secret",
      2,
      2,
    ),
  );
  const keyOf = (byte, encoding: "hex" | "base64" = "hex") => ({
    LANGGRAPH_CHECKPOINT_KEY: Buffer.alloc(32, byte).toString(encoding),
  });
  const all = "threads shop.db --table-prefix shop_ --scope ann";
  expect((await cli("threads shop.db")).err).toContain('--table-prefix with one of: "shop_"');
  expect(await cli("threads shop.db --table-prefix shop_")).toMatchObject({
    out: "No threads.\n",
    err: expect.stringContaining('--scope with one of: "ann"'),
  });
  expect(await cli(`${all}e`)).toMatchObject({ code: 1, err: expect.stringContaining('no scope "anne"') });
  expect((await cli(all)).err).toBe("shop.db: The store is encrypted. Put its key in LANGGRAPH_CHECKPOINT_KEY.\n");
  expect((await cli(all, keyOf(8))).err).toContain("encrypted with another key");
  expect((await cli(all, { LANGGRAPH_CHECKPOINT_KEY: "hunter2" })).err).toMatch(/^(?!.*hunter2).*hex or base64/);
  expect((await cli("threads agent.db", keyOf(7))).err).toContain("not encrypted. Unset");
  for (const encoding of ["hex", "base64"] as const)
    expect(idsOf(await json(all, keyOf(7, encoding)))).toEqual(["secret"]);
});

test("verify covers every scope, and the others do when they are told to", async ({ cli, json, application }) => {
  await application("shop.db").call(async ({ seedLong, saverWith }) => {
    for (const scope of ["ann", "bob"]) await seedLong(saverWith({ scope }), "chat", 3, 2);
  });
  expect(await json("verify shop.db")).toMatchObject({ ok: true, threads: 2 });
  expect(await json("threads shop.db --all-scopes")).toMatchObject([{ scope: "ann" }, { scope: "bob" }]);
  expect(await cli("prune shop.db --keep-last 1")).toMatchObject({
    code: 2,
    err: expect.stringContaining("--all-scopes"),
  });
  expect(await json("prune shop.db --keep-last 1 --all-scopes")).toMatchObject({ threads: 2, checkpoints: 4 });
});

test("an export is a FILE like any other, and can be imported", async ({ cli, json, folder }) => {
  await writeFile(join(folder, "piped"), (await cli("export agent.db kettle")).bytes);
  await json("export agent.db kettle -o kettle.thread");
  expect((await cli("export agent.db kettle -o agent.db")).err).toContain("exists already");
  const original = await json("show agent.db kettle");
  expect((await json("show piped kettle")).checkpoint).toEqual(original.checkpoint);
  expect(await json("import kettle.thread new.db --scope ann")).toMatchObject({
    threads: 1,
    checkpoints: original.checkpoints,
  });
  expect((await json("show new.db kettle --scope ann")).checkpoint).toEqual(original.checkpoint);

  await json("prune new.db --scope ann --keep-last 1");
  const again = await json("import kettle.thread new.db --scope ann");
  expect(again).toMatchObject({ addedCheckpoints: 0, notes: [expect.stringContaining("stays pruned")] });
  expect((await cli("export agent.db kettle -o nowhere/x")).err).toBe(
    "nowhere/x cannot be written: no such file or directory.\n",
  );

  await json("prune kettle.thread --keep-last 1");
  expect(await json("threads kettle.thread")).toMatchObject([{ title: "Late kettle", checkpoints: 1 }]);
  expect((await readdir(folder)).filter((name) => name.includes(".part"))).toEqual([]);
});

test("it imports what Python and JS have written, and an open interrupt is answered in JS", async ({
  cli,
  json,
  folder,
  application,
}) => {
  await cp(join(ROOT, "test/cli/fixtures"), join(folder, "old"), { recursive: true });
  const { out } = await cli("import old/python-msgpack.sqlite python.db");
  expect(out).toMatch(
    /^Read (\d+) threads with (\d+) checkpoints from .*\nAdded \1 threads and \2 checkpoints.\nBefore +115 kB in .*\nAfter +[\d.]+ kB in python.db\n/,
  );
  expect((await cli("show python.db approval")).out).toMatch(/human .*interrupt /s);
  const graphs = { entryPoints: [join(ROOT, "test/cli/fixtures/graphs.ts")], outfile: join(folder, "graphs.js") };
  await build({ ...graphs, bundle: true, format: "esm", packages: "external" });
  const answered = await application("python.db").call(async ({ saver, Command, load }) => {
    const config = { configurable: { thread_id: "nested" } };
    const graph = (await load("graphs.js")).graphs(saver).nested;
    const before = await graph.getState(config);
    await graph.invoke(new Command({ resume: "yes" }), config);
    return [before.tasks[0].interrupts.length, (await graph.getState(config)).next];
  });
  expect(answered).toEqual([1, []]);
  await application("python.db").call(({ saver }) => saver.deleteThread("chat"));
  expect(await json("import old/python-msgpack.sqlite python.db")).toMatchObject({ addedThreads: 0 });
  expect(await json("import old/python-msgpack.sqlite python.db chat")).toMatchObject({ addedThreads: 1 });
  for (const source of ["python-json.sqlite", "js.sqlite", "dev"]) {
    const imported = await json(`import old/${source} ${source}.db`);
    expect(imported).toMatchObject({ failed: [], sourceBytes: expect.any(Number), targetBytesBefore: 0 });
    expect(await json(`verify ${source}.db`)).toMatchObject({ ok: true, threads: imported.threads });
  }
  expect(await cli("import old/python-2024.sqlite early.db")).toMatchObject({
    code: 1,
    err: expect.stringMatching(/"pickled" was left out.*pickle/),
  });
  expect((await cli("threads old/js.sqlite")).err).toContain("Bring it in with the import command");
  expect((await cli("import old/js.sqlite old/js.sqlite")).err).toContain("the same file");
});

test("a wrong, cut or locked file gets a message that names the cause", async ({ cli, folder, application }) => {
  const [database, exported] = [await readFile(join(folder, "agent.db")), (await cli("export agent.db kettle")).bytes];
  const files = {
    "notes.txt": ["Dear diary", "neither a SQLite database nor an export"],
    "empty.db": ["", "is empty"],
    "cut.db": [database.subarray(0, database.length / 2), "cut short"],
    "cut.thread": [exported.subarray(0, -20), "cut short"],
    "text.thread": [exported.toString(), "saved as text"],
  } as const;
  for (const [name, [content, cause]] of Object.entries(files)) {
    await writeFile(join(folder, name), content);
    expect(await cli(`threads ${name}`)).toMatchObject({
      code: 1,
      out: "",
      err: expect.stringMatching(new RegExp(`^${name}.*${cause}.*\n$`)),
    });
    expect(await cli(`import ${name} new.db`)).toMatchObject({ code: 1, out: "", err: expect.stringContaining(name) });
  }
  expect((await cli("prune missing.db --keep-last 1")).err).toBe("missing.db does not exist.\n");
  expect((await cli("threads .")).err).toContain("no .wrangler/state");
  expect((await cli("import agent.db new.db")).err).toContain("a store of this package already");
  expect((await readdir(folder)).filter((name) => /^(missing|new)/.test(name))).toEqual([]);

  await application().call(({ database }) => database.exec("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE"));
  expect((await cli("threads agent.db")).err).toContain("agent.db is locked by another process");
});

test("verify finds damage, ends with the code 3, and the rest stays readable", async ({ cli, json, application }) => {
  await application().call(({ database }) =>
    database.exec(
      "UPDATE langgraph_checkpoint_rows SET value = x'0000000001' WHERE key = 'h billing ' OR key GLOB 's i *'",
    ),
  );
  const { code, out } = await cli("verify agent.db --json");
  expect([code, JSON.parse(out)]).toMatchObject([
    3,
    { ok: false, problems: [{ threadId: "billing" }, { record: expect.stringContaining("profile") }] },
  ]);
  expect(await cli("threads agent.db")).toMatchObject({
    code: 3,
    out: expect.stringMatching(/billing +damaged.*Late kettle/s),
  });
  expect((await json("verify agent.db kettle")).ok).toBe(true);
});

test("long work shows a bar in a terminal, and Ctrl-C ends it safely", async ({ start, json, application }) => {
  await application().call(async ({ seedLong, saver }) => {
    await seedLong(saver, "0", 200, 2);
    for (let copy = 1; copy < 100; copy++) await saver.copyThread("0", String(copy));
  });
  // `script` gives the command a terminal.
  const child = start(["prune", "agent.db", "--keep-last", "1"], {
    via: (line) => ["script", "-qec", `exec '${line.join("' '")}'`, "/dev/null"],
  });
  let shown = "";
  child.stdout!.on("data", (chunk) => {
    const hadBar = shown.includes("%");
    shown += chunk;
    if (!hadBar && shown.includes("%")) child.stdin!.write("\x03");
  });
  expect(await once(child, "close")).toEqual([130, null]);
  expect(shown).toMatch(/Pruning \[#*-+\] \d+%.*Interrupted/s);
  expect((await json("prune agent.db --keep-last 1")).checkpoints).toBeGreaterThan(0);
  expect((await json("verify agent.db")).ok).toBe(true);
});

test("the inspector's server answers only its own page", async ({ start, cli }) => {
  const child = start(["inspect", "agent.db", "--json"]);
  const url = new URL(await addressOf(child));
  const read = `${url.pathname}stores/0?read=threads&query={"search":""}`;
  const answer = async (path: string, headers = {}, method = "GET") => {
    const [response] = await once(
      request({ host: url.hostname, port: url.port, path, headers, method }).end(),
      "response",
    );
    return `${response.statusCode} ${await text(response)}`;
  };
  expect(url.hostname).toBe("127.0.0.1");
  expect(await answer(read)).toMatch(/^200 .*Late kettle/);
  expect(await answer(read, { host: `localhost:${url.port}` })).toMatch(/^200/);
  for (const headers of [
    { host: `example.invalid:${url.port}` },
    { host: `127.0.0.1.example.invalid:${url.port}` },
    { origin: "https://example.invalid" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { "sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors" },
  ]) {
    expect(await answer(read, headers), JSON.stringify(headers)).toMatch(/^403/);
  }
  expect(await answer(read, {}, "DELETE")).toMatch(/^405/);
  expect(await answer(read.replace(url.pathname, "/"))).toMatch(/^404/);
  expect((await cli(`inspect agent.db --port ${url.port}`)).err).toContain("is in use");
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([0, null]);
});

test("it finds the D1 databases and objects of a project, while wrangler dev runs", async ({
  app,
  folder,
  cli,
  json,
  start,
  page,
}) => {
  for (const file of ["agent.js", "worker.js", "wrangler.toml"]) await copyFile(join(app, file), join(folder, file));
  const args = ["dev", "--ip=127.0.0.1", `--port=${await freePort()}`, "--inspector-port=0"];
  const wrangler = await startServer(folder, [
    "exec",
    "--offline",
    "--call",
    `'${tool("wrangler")}' ${args.join(" ")}`,
  ]);
  const chat = async () =>
    expect(await (await repeatingDropped(fetch)(wrangler.url, { method: "POST" })).text()).toBe("Done");
  try {
    await chat();
    expect(idsOf(await json("threads .")).sort()).toEqual(["in-d1", "of-ann", "of-bob"]);
    expect((await cli("show . of-bob")).out).toContain("Hello from of-bob");
    expect(await json("prune . --keep-last 1")).toMatchObject({ threads: 3, checkpoints: 6 });
    await chat();
    expect(await json("verify .wrangler/state")).toMatchObject({ ok: true, threads: 3 });
    expect((await json("show . of-ann")).checkpoint.values.messages).toHaveLength(4);
    const served = await (await fetch(`${wrangler.url}/?read=thread&query={"threadId":"in-d1"}`)).json();
    expect(served).toMatchObject({ checkpoints: 4 });

    await page.goto(await addressOf(start(["inspect", ".", "--json"])));
    await expect(page.getByRole("list", { name: "Threads" })).toContainText("in-d1");
    await page.getByLabel("Store", { exact: true }).selectOption({ label: "shop-Chats bob" });
    await expect(page.getByRole("list", { name: "Threads" })).toContainText("of-bob");
  } finally {
    await wrangler.kill();
  }
});
