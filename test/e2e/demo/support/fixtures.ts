import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test as base, expect } from "@playwright/test";
import { ChatPage, type Place } from "./chat-page.js";
import { describeTabs, watchErrors } from "./checks.js";
import { ModelServer } from "./model-server.js";
import { build, serve } from "./server.js";

export const KEYS = { page: "sk-of-the-visitor-41c7", worker: "sk-of-the-owner-93be" } as const;

interface Shared {
  folder: string;
  /** What `wrangler deploy --dry-run` said as it made the bundle that all servers but `npm start` run. */
  dryRun: string;
  /** The demo as it comes, with the scripted model. */
  url: string;
  standIn: ModelServer;
  /** The demo with the stand-in in its vars, and the folder of its databases. */
  withModel: { url: string; state: string };
  /** The same, where the endpoint's timeout and a link's life are three seconds. */
  impatientUrl: string;
}

interface Each {
  /** A test fails on any console error or request to another machine. It adds here the errors that it provokes. */
  expectedErrors: RegExp[];
  chat: ChatPage;
  /** The chat on a second device, which shares no storage or cookie with the first. */
  phone: ChatPage;
  /** Opens the chat in a place with the stand-in as its model, and resolves to that. */
  openWithModel: (place: Place) => Promise<ModelServer>;
}

const ONCE = { scope: "worker", timeout: 180_000 } as const;

// Playwright reads a fixture's needs from its first parameter, which must be a pattern even when it is empty.
/* oxlint-disable no-empty-pattern */
export const test = base.extend<Each, Shared>({
  folder: [
    async ({}, use) => {
      const folder = await mkdtemp(join(tmpdir(), "edge-demo-"));
      await use(folder);
      await rm(folder, { recursive: true, force: true, maxRetries: 5 });
    },
    ONCE,
  ],
  dryRun: [async ({ folder }, use) => use(await build(folder)), ONCE],
  url: [
    async ({ folder, dryRun: _built }, use) => {
      const server = await serve(folder, join(folder, "scripted"));
      await use(server.url);
      await server.kill();
    },
    ONCE,
  ],
  standIn: [
    async ({}, use) => {
      const standIn = new ModelServer();
      await standIn.listen();
      await use(standIn);
      await standIn.close();
    },
    ONCE,
  ],
  withModel: [
    async ({ folder, dryRun: _built, standIn }, use) => {
      const state = join(folder, "with-model");
      const vars = { MODEL_BASE_URL: standIn.baseUrl, MODEL_NAME: "worker-model", MODEL_API_KEY: KEYS.worker };
      const server = await serve(folder, state, vars);
      await use({ url: server.url, state });
      await server.kill();
    },
    ONCE,
  ],
  impatientUrl: [
    async ({ folder, dryRun: _built, standIn }, use) => {
      const vars = { MODEL_BASE_URL: standIn.baseUrl, MODEL_NAME: "m", MODEL_TIMEOUT_SECONDS: "3", LINK_SECONDS: "3" };
      const server = await serve(folder, join(folder, "impatient"), vars);
      await use(server.url);
      await server.kill();
    },
    ONCE,
  ],

  expectedErrors: async ({ context }, use, { errors }) => {
    const expected: RegExp[] = [];
    const unexpected = watchErrors(context, expected);
    await use(expected);
    if (errors.length > 0) errors[0].stack = `${await describeTabs(context)}\n${errors[0].stack}`;
    expect(unexpected()).toEqual([]);
  },
  phone: async ({ browser, expectedErrors }, use) => {
    const context = await browser.newContext();
    const unexpected = watchErrors(context, expectedErrors);
    await use(new ChatPage(await context.newPage()));
    await context.close();
    expect(unexpected()).toEqual([]);
  },
  chat: ({ page, expectedErrors: _watched }, use) => use(new ChatPage(page)),
  openWithModel: ({ chat, standIn, withModel }, use) =>
    use(async (place) => {
      standIn.requests = [];
      standIn.replies = [];
      await chat.open(withModel.url, place);
      // Set in every place, to show that the Worker takes no notice of it.
      await chat.useModel(standIn.baseUrl, "page-model", KEYS.page);
      return standIn;
    }),
});

export { expect };
