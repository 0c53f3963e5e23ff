// Each kit of docs/kits.md in Chromium, against a server in this process.
import { once } from "node:events";
import { serve } from "@hono/node-server";
import { Client } from "@langchain/langgraph-sdk";
import { test as base, expect, type Page } from "@playwright/test";
import { createAgent, tool } from "langchain";
import { InMemorySaver } from "../../../adapters/memory/index.js";
import { withApproval } from "../../../src/agent/middleware/index.js";
import { agentServer } from "../../../src/server/index.js";
import { z } from "zod";
import { model } from "../../../demo/starters/browser/src/model.js";
import { watchErrors } from "../demo/support/checks.js";
import { bundleKit } from "./bundle.js";
import { copilotRoute } from "./copilot-route.js";

const PAGES = {
  React: `
    import { createRoot } from "react-dom/client";
    import { Chat } from "./react-chat.jsx";
    createRoot(document.body).render(<Chat threadId="chat" />);`,
  Svelte: `
    import { mount } from "svelte";
    import Chat from "./Chat.svelte";
    mount(Chat, { target: document.body, props: { threadId: "chat" } });`,
  "assistant-ui": `
    import { AuiIf, ComposerPrimitive as Composer, MessagePrimitive, ThreadPrimitive } from "@assistant-ui/react";
    import { createRoot } from "react-dom/client";
    import { Provider } from "./assistant.jsx";
    createRoot(document.body).render(
      <Provider>
        <ThreadPrimitive.Messages components={{ Message: () => <MessagePrimitive.Parts /> }} />
        <Composer.Root>
          <Composer.Input aria-label="Message" />
          <AuiIf condition={({ thread }) => thread.isRunning}><Composer.Cancel>Stop</Composer.Cancel></AuiIf>
        </Composer.Root>
      </Provider>,
    );`,
  CopilotKit: `
    import { CopilotKitProvider } from "@copilotkit/react-core/v2";
    import { createRoot } from "react-dom/client";
    import { Chat } from "./copilot.jsx";
    createRoot(document.body).render(
      <CopilotKitProvider runtimeUrl="/copilotkit" enableInspector={false}><Chat /></CopilotKitProvider>,
    );`,
  // It has no view of its own.
  "AG-UI": `
    import { agent } from "./ag-ui.js";
    import { approve } from "./connection.js";
    document.body.innerHTML = '<p></p><input aria-label="Message"><button hidden>Approve</button><button hidden>Stop</button>';
    const [text, input, approval, stop] = document.body.children;
    let interrupt;
    agent.subscribe({
      onMessagesChanged: ({ messages }) => void (text.textContent = messages.map(({ content }) => content).join(" ")),
      onCustomEvent: ({ event }) => void (event.name === "on_interrupt" && (interrupt = event)),
    });
    async function run(parameters) {
      [interrupt, approval.hidden, stop.hidden] = [undefined, true, false];
      await agent.runAgent(parameters);
      [approval.hidden, stop.hidden] = [!interrupt, true];
    }
    input.onkeydown = ({ key }) => {
      if (key !== "Enter") return;
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content: input.value });
      run();
    };
    approval.onclick = () => run({ forwardedProps: { command: { resume: approve } } });
    stop.onclick = () => (agent.abortRun(), agent.detachActiveRun());`,
};

const test = base.extend<{ open: (source: string) => Promise<{ client: Client; sent: string[] }> }>({
  open: async ({ page, context }, use) => {
    const sent: string[] = [];
    const schema = z.object({ body: z.string() });
    const email = tool(({ body }) => (sent.push(body), `Sent: ${body}`), { name: "send_email", schema });
    const agent = createAgent({ model, tools: [withApproval(email)], checkpointer: new InMemorySaver() });
    const server = agentServer({ agent }, { basePath: "/api" });
    const client = new Client(server.connection);
    await client.threads.create({ threadId: "chat" });
    let script = "";
    let copilot;
    const html = '<link rel="icon" href="data:,"><script type="module" src="/page.js"></script><body></body>';
    const fetch = async (request: Request) => {
      const { origin, pathname } = new URL(request.url);
      if (pathname.startsWith("/api/")) return server.fetch(request);
      if (pathname.startsWith("/copilotkit/")) return (await (copilot ??= copilotRoute(`${origin}/api`)))(request);
      const [body, type] = pathname === "/" ? [html, "text/html"] : [script, "text/javascript"];
      return new Response(body, { headers: { "content-type": `${type}; charset=utf-8` } });
    };
    const http = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
    await once(http, "listening");
    // AG-UI looks for its thread before it creates that.
    const errors = watchErrors(context, [/status of 404 .*\/api\/threads\/[\da-f-]{36}\)/]);
    await use(async (source) => {
      script = await bundleKit(source);
      await page.goto(`http://127.0.0.1:${http.address().port}/`);
      return { client, sent };
    });
    const found = errors();
    await context.close();
    http.close().closeAllConnections();
    expect(found).toEqual([]);
  },
});

const button = (page: Page, name: string) => page.getByRole("button", { name });
// CopilotKit's button keeps the name "Send message" while it stops a reply, and changes only its icon.
const stop = (page: Page) => button(page, "Stop").or(page.locator("button:has(.lucide-square)"));

async function send(page: Page, text: string) {
  await expect(stop(page)).toBeHidden();
  await page.getByRole("textbox").fill(text);
  // CopilotKit ignores Enter until it has reached its runtime.
  await expect(page.getByRole("button", { name: "Send message", disabled: true })).toBeHidden();
  await page.keyboard.press("Enter");
}

for (const [kit, source] of Object.entries(PAGES)) {
  test(`${kit} chats, runs a tool once it is approved, and stops a reply`, async ({ page, open }) => {
    const { client, sent } = await open(source);
    const body = page.locator("body");
    await send(page, "Hello");
    await expect(body).toContainText("You said: Hello. Ask me for an email.");

    await send(page, "Email Ann");
    await expect(button(page, "Approve")).toBeVisible();
    expect(sent).toEqual([]);
    await button(page, "Approve").click();
    await expect(body).toContainText("Sent: Email Ann");
    await expect(button(page, "Approve")).toBeHidden();
    const [{ thread_id }] = await client.threads.search({ sortBy: "updated_at" });
    const statuses = async () => (await client.runs.list(thread_id)).map(({ status }) => status);
    await expect.poll(async () => (await statuses())[0]).toBe("success");

    await send(page, "word ".repeat(600));
    await expect(body).toContainText("You said: word");
    await stop(page).click();
    await expect.poll(async () => (await statuses())[0]).toBe("interrupted");
    await send(page, "Bye");
    await expect(body).toContainText("You said: Bye. Ask me for an email.");
    expect(sent).toEqual(["Email Ann"]);
  });
}

for (const kit of ["React", "Svelte"]) {
  test(`${kit} follows, answers and stops what another client has started`, async ({ page, open }) => {
    const { client } = await open(PAGES[kit]);
    const start = (content) => client.runs.create("chat", "agent", { input: { messages: content } });
    await start("Email Ann");
    await expect(button(page, "Approve")).toBeVisible();
    await client.runs.wait("chat", "agent", { command: { resume: { decisions: [{ type: "approve" }] } } });
    await expect(button(page, "Approve")).toBeHidden();
    await page.reload();
    await expect(page.locator("body")).toContainText("Sent: Email Ann");
    const { run_id } = await start("word ".repeat(600));
    await stop(page).click();
    await expect.poll(async () => (await client.runs.get("chat", run_id)).status).toBe("interrupted");
  });
}
