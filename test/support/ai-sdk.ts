// The AI SDK's own chat class, in both of its versions, against a real server.
import * as ai6 from "ai";
import * as ai7 from "ai-7";
import { chatTransport } from "langgraph-checkpoint-edge/ai-sdk";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect, onTestFinished } from "vitest";
import { linesOf, toldAgent } from "./chat-agent.js";
import { gates, remote } from "./server.js";

export const VERSIONS = [
  [6, ai6],
  [7, ai7],
] as const;

export const eventually = (read: () => unknown) => expect.poll(read, { timeout: 20_000, interval: 5 });

/** Holds a chat's messages as React's binding does, and keeps every list that it has had. */
function chatState() {
  return {
    status: "ready",
    error: undefined,
    screens: [[]],
    get messages() {
      return this.screens.at(-1);
    },
    set messages(messages) {
      this.screens.push(messages);
    },
    pushMessage(message) {
      this.messages = [...this.messages, structuredClone(message)];
    },
    replaceMessage(index, message) {
      this.messages = this.messages.with(index, structuredClone(message));
    },
    snapshot: (value) => structuredClone(value),
  };
}

/** A server, and a way to open tabs on its thread. `ran` lists the runs of tools. */
export function chatServer(ai, { guard, rule, hook, graph, saver = new InMemorySaver(), ...options } = {}) {
  const { hook: gated, hold } = gates();
  const ran: string[] = [];
  const hear = async (point) => {
    if (/^\w+ \d+$/.test(point)) ran.push(point);
    await gated(point);
    return hook?.(point);
  };
  const agent = graph?.(saver, hear) ?? toldAgent(saver, hear, guard, rule);
  const server = agentServer({ agent }, { onError: () => {}, retry: { initialDelayMs: 1 }, ...options });

  /** `through` stands between the tab and the server. A `deaf` tab hears nothing of other tabs. */
  async function open({ attach = true, deaf = false, through, connection = remote(server), ...init } = {}) {
    const fetch = async (url, request) => {
      if (deaf && url.endsWith("/stream/events")) throw new TypeError("fetch failed");
      return through ? through(url, () => connection.fetch(url, request)) : connection.fetch(url, request);
    };
    const transport = chatTransport({ ...connection, fetch }, { assistantId: "agent" });
    const state = chatState();
    const sendAutomaticallyWhen = (chat) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
      ai.lastAssistantMessageIsCompleteWithToolCalls(chat);
    const chat = new ai.AbstractChat({ id: "a/chat", transport, state, sendAutomaticallyWhen, ...init });
    const detach = attach ? transport.attach(chat) : () => {};
    onTestFinished(detach);
    const shows = (status, ...lines) =>
      eventually(() => [chat.error?.message ?? chat.status, ...linesOf(chat.messages)]).toEqual([status, ...lines]);
    const parts = (state?) => chat.messages.at(-1).parts.filter((part) => !state || part.state === state);
    const decide = (...approvals: boolean[]) =>
      parts("approval-requested").forEach(({ approval: { id } }, i) => {
        if (i < approvals.length) void chat.addToolApprovalResponse({ id, approved: approvals[i] });
      });
    if (attach) await eventually(() => state.screens.length > 1 || chat.status === "error").toBe(true);
    return { chat, transport, detach, shows, parts, decide, screens: state.screens };
  }

  /** Checks that a tab has exactly what a new one loads. */
  async function isAsLoaded({ chat }) {
    const fresh = await open();
    expect(chat.messages).toEqual(fresh.chat.messages);
    fresh.detach();
    await ai.validateUIMessages({ messages: chat.messages });
  }

  return { server, agent, saver, open, hold, ran, isAsLoaded };
}
