import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import type { BaseStore, LangGraphRunnableConfig } from "@langchain/langgraph/web";
import { Client } from "@langchain/langgraph-sdk";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { z } from "zod";
import { MEMORIES } from "./memories.js";

const calculate = tool(
  ({ a, operator, b }) => {
    const result = { "+": a + b, "-": a - b, "*": a * b, "/": a / b }[operator];
    return Number.isFinite(result) ? String(result) : "not a number";
  },
  {
    name: "calculate",
    description: "Adds, subtracts, multiplies or divides two numbers.",
    schema: z.object({ a: z.number(), operator: z.enum(["+", "-", "*", "/"]), b: z.number() }),
  },
);

const sendEmail = tool(
  (email, config: LangGraphRunnableConfig) => {
    // The run ends here. Once there is an answer, in a second or in a month, the tool runs again and gets it.
    const approved = interrupt(config, email) === true;
    return approved ? `Sent to ${email.to}. (This demo only pretends to send.)` : "Not sent: the user declined.";
  },
  {
    name: "send_email",
    description: "Sends an email, after asking the user for approval.",
    schema: z.object({ to: z.string(), subject: z.string(), body: z.string() }),
  },
);

function storeOf({ store }: LangGraphRunnableConfig): BaseStore {
  if (!store) throw new Error("The graph was compiled without a store.");
  return store;
}

const remember = tool(
  async ({ fact }, config: LangGraphRunnableConfig) => {
    // The fact is its own key, so a step that runs again after a crash stores nothing twice.
    await storeOf(config).put(MEMORIES, fact, { fact });
    return "Saved.";
  },
  {
    name: "remember",
    description: "Saves a fact about the user, for all their threads.",
    schema: z.object({ fact: z.string().min(1).max(500) }),
  },
);

const recall = tool(
  async (_, config: LangGraphRunnableConfig) => {
    // A search gives the oldest first.
    const items = (await storeOf(config).search(MEMORIES, { limit: Number.MAX_SAFE_INTEGER })).slice(-50);
    return items.map(({ value }) => `• ${value.fact}`).join("\n") || "Nothing yet.";
  },
  { name: "recall", description: "Lists the 50 newest saved facts about the user.", schema: z.object({}) },
);

const remind = tool(
  async ({ text, seconds }, { context, configurable, executionInfo }: LangGraphRunnableConfig) => {
    // The server stores the run until its time. With this id, a step that runs again after a crash sets no second one.
    const message = {
      type: "ai",
      id: executionInfo?.taskId,
      content: `Reminder: ${text}`,
      response_metadata: { isReminder: true },
    };
    const run = { input: { messages: [message] }, afterSeconds: seconds };
    await new Client(context?.connection).runs.create(configurable?.thread_id, "agent", run);
    return `I will remind you in ${seconds} s.`;
  },
  {
    name: "set_reminder",
    description: "Posts a reminder in this chat after some seconds, and within a week.",
    schema: z.object({ text: z.string().min(1).max(500), seconds: z.number().int().min(1).max(604_800) }),
  },
);

/** The tools that take one step. */
export const tools: readonly StructuredToolInterface[] = [calculate, sendEmail, remember, recall, remind];
