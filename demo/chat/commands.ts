import { HumanMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { type EdgeSaver, newThreadId } from "langgraph-checkpoint-edge";
import type { DurableThread } from "langgraph-checkpoint-edge/agent";
import type { ChatGraph } from "../agent/graph.js";
import { type Command, LIMITS, type Recovery } from "./api.js";
import { configOf, findTurn } from "./history.js";
import { clip, idOf, messagesOf, presentMessage, stepOf } from "./present.js";
import { Refusal } from "./refusal.js";

/** With these two modes, a run's stream gives each token, and the start and end of each task. */
const CONFIG = { streamMode: ["messages", "tasks"] as Chunk[0][], recursionLimit: 100 };

type Chunk = ["messages", [message: unknown, metadata: unknown]] | ["tasks", unknown];

function forkAt(checkpointId: string): typeof CONFIG & RunnableConfig {
  return { ...CONFIG, configurable: { checkpoint_id: checkpointId } };
}

/** The input of a turn. It also clears the slow task, which a stopped run may have left half done. */
function question(id: string, content: string): { messages: HumanMessage[]; task: null } {
  return { messages: [new HumanMessage({ id, content })], task: null };
}

/** Starts the run that a command asks for. The stream is empty if there is nothing to do. */
export async function startRun(
  saver: EdgeSaver,
  thread: DurableThread<ChatGraph>,
  command: Command,
): Promise<AsyncIterable<Chunk> | Chunk[]> {
  const { threadId } = thread;
  const { state } = await thread.status();
  const latest = await saver.getTuple(configOf(threadId));
  const messages = messagesOf(latest);

  switch (command.type) {
    case "send": {
      // After a reload the page cannot know whether its message arrived, so it sends it again.
      if (messages.some((message) => idOf(message) === command.messageId)) return [];
      // A new message abandons a run that was stopped or has failed, but waits for any other.
      if (state === "running" || state === "crashed" || state === "interrupted") {
        throw new Refusal("busy", "The last run has not finished.");
      }
      if (!latest) await saver.updateThread(threadId, { title: clip(command.text, LIMITS.title) });
      return thread.stream(question(command.messageId, command.text), CONFIG);
    }
    case "answer":
      return thread.streamAnswer({ [command.questionId]: command.approved }, CONFIG);
    case "resume":
      return thread.streamResume(CONFIG);
    case "recover": {
      if (state === "crashed") {
        const recovery = { step: stepOf(latest), messages: messages.length, lastMessageId: idOf(messages.at(-1)) };
        await saver.updateThread(threadId, { recovery: recovery satisfies Recovery });
      }
      // Every tab and the alarm may ask. One of them gets the run, and the others an empty stream.
      return thread.streamRecover(CONFIG);
    }
    case "rewrite": {
      const index = messages.findIndex((message) => idOf(message) === command.messageId);
      if (index < 0) throw new Refusal("missing", "That message is no longer in the thread.");
      const text = command.text ?? presentMessage(messages[index]).text;
      return thread.stream(question(newThreadId(), text), forkAt(await findTurn(saver, threadId, messages, index)));
    }
    case "branch":
      return thread.stream({ messages: [] }, forkAt(command.checkpointId));
  }
}
