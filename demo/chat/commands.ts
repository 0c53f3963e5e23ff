import { HumanMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { Command as Resume } from "@langchain/langgraph/web";
import { type EdgeSaver, newThreadId } from "langgraph-checkpoint-edge";
import type { DurableThread } from "langgraph-checkpoint-edge/agent";
import type { ChatGraph } from "../agent/graph.js";
import { type Command, LIMITS, type Recovery } from "./api.js";
import { ANSWERED, toRefusal } from "./errors.js";
import { configOf, findTurn } from "./history.js";
import { clip, idOf, messagesOf, presentMessage, stepOf } from "./present.js";
import { Refusal } from "./refusal.js";

/** A run that goes on whether or not anyone reads it. */
interface Started {
  readonly done: Promise<void>;
}

function forkAt(checkpointId: string): RunnableConfig {
  return { configurable: { checkpoint_id: checkpointId } };
}

/** The input of a turn. It also clears the slow task, which a stopped run may have left half done. */
function question(id: string, content: string): { messages: HumanMessage[]; task: null } {
  return { messages: [new HumanMessage({ id, content })], task: null };
}

/** Starts the run that a command asks for, unless there is nothing to do. */
export async function startRun(
  saver: EdgeSaver,
  thread: DurableThread<ChatGraph>,
  recover: (threadId: string) => Promise<void>,
  command: Command,
): Promise<Started | undefined> {
  const { threadId } = thread;
  const latest = await saver.getTuple(configOf(threadId));
  const messages = messagesOf(latest);

  switch (command.type) {
    case "send":
      // After a reload the page cannot know whether its message arrived, so it sends it again.
      if (messages.some((message) => idOf(message) === command.messageId)) return undefined;
      if (!latest) await saver.updateThread(threadId, { title: clip(command.text, LIMITS.title) });
      return thread.start(question(command.messageId, command.text));
    case "answer":
      return thread.start(new Resume({ resume: { [command.questionId]: command.approved } })).catch((error) => {
        throw toRefusal(error).reason === "busy" ? ANSWERED : error;
      });
    case "resume":
      return /^(idle|empty)$/.test((await thread.status()).state) ? undefined : thread.start(null);
    case "recover": {
      if ((await thread.status()).state !== "crashed") return recover(threadId).then(() => undefined);
      const recovery = { step: stepOf(latest), messages: messages.length, lastMessageId: idOf(messages.at(-1)) };
      const earlier = (await saver.getThread(threadId))?.metadata.recovery;
      await saver.updateThread(threadId, { recovery: recovery satisfies Recovery });
      // Every tab and the alarm may ask. One of them gets the run, and all can read it.
      const done = recover(threadId).then(async () => {
        // A run whose step the hub has not granted is stopped where it was, and must not be noted as recovered.
        if ((await thread.status()).state !== "stopped") return;
        const hasMoved = (await saver.getTuple(configOf(threadId)))?.checkpoint.id !== latest?.checkpoint.id;
        if (!hasMoved) await saver.updateThread(threadId, { recovery: earlier });
      });
      return { done };
    }
    case "rewrite": {
      const index = messages.findIndex((message) => idOf(message) === command.messageId);
      if (index < 0) throw new Refusal("missing", "That message is no longer in the thread.");
      const text = command.text ?? presentMessage(messages[index]).text;
      return thread.start(question(newThreadId(), text), forkAt(await findTurn(saver, threadId, messages, index)));
    }
    case "branch":
      return thread.start({ messages: [] }, forkAt(command.checkpointId));
  }
}
