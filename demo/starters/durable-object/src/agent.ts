import { createAgent, tool } from "langchain";
import type { EdgeSaver } from "langgraph-checkpoint-edge";
import { withApproval } from "langgraph-checkpoint-edge/middleware";
import { z } from "zod";
import { model } from "./model.js";

const sendEmail = tool(({ body }) => `Sent: ${body}`, {
  name: "send_email",
  description: "Sends an email to the team.",
  schema: z.object({ body: z.string() }),
});

export const makeAgent = (checkpointer: EdgeSaver) =>
  createAgent({ model, tools: [withApproval(sendEmail)], checkpointer });
