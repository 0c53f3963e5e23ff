import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { convertToProtocolEvent } from "@langchain/langgraph/stream";
import type { RunEvent } from "../../engine/index.js";
import { isWithin, type Payload } from "./event.js";

interface OpenMessage {
  readonly id: string;
  readonly namespace: string[];
  readonly node: string | undefined;
  text: string;
}

function messageEvents({ namespace, node }: OpenMessage, ...events: object[]): Payload[] {
  return events.map((data) => ({ method: "messages", namespace, node, data }));
}

/** Turns the chunks of `graph.stream` into protocol events. Of a message it streams the text; the rest is in `values`. */
export class ClassicChunks {
  /** By task. The protocol has one message at a time for each. */
  readonly #open = new Map<string, OpenMessage>();

  convert({ namespace, mode, data }: RunEvent): Payload[] {
    if (mode === "messages") return this.#text(data as [unknown, Record<string, string | undefined>]);
    const finished = mode === "values" && namespace.length === 0 ? [...this.#open.keys()] : [];
    const events = convertToProtocolEvent({ namespace, mode: mode as never, payload: data, seq: 0 });
    return [
      ...finished.flatMap((task) => this.#finish(task)),
      ...events.map(({ method, params }) => ({ method, namespace, node: params.node, data: params.data })),
    ];
  }

  /** Forgets the messages that a crash, a retry or a stop has cut off in a namespace. */
  reset(outer: readonly string[]): void {
    for (const [task, { namespace }] of this.#open) if (isWithin(namespace, outer)) this.#open.delete(task);
  }

  #text([chunk, metadata]: [unknown, Record<string, string | undefined>]): Payload[] {
    if (!(AIMessageChunk.isInstance(chunk) || AIMessage.isInstance(chunk)) || !chunk.id || !chunk.text) return [];
    const task = metadata.langgraph_checkpoint_ns ?? "";
    const payloads: Payload[] = [];
    let message = this.#open.get(task);
    if (message?.id !== chunk.id) {
      payloads.push(...this.#finish(task));
      message = { id: chunk.id, namespace: task.split("|"), node: metadata.langgraph_node, text: "" };
      this.#open.set(task, message);
      const block = { event: "content-block-start", index: 0, content: { type: "text", text: "" } };
      payloads.push(...messageEvents(message, { event: "message-start", role: "ai", id: chunk.id }, block));
    }
    message.text += chunk.text;
    const delta = { event: "content-block-delta", index: 0, delta: { type: "text-delta", text: chunk.text } };
    return [...payloads, ...messageEvents(message, delta)];
  }

  #finish(task: string): Payload[] {
    const message = this.#open.get(task);
    if (!message) return [];
    this.#open.delete(task);
    const block = { event: "content-block-finish", index: 0, content: { type: "text", text: message.text } };
    return messageEvents(message, block, { event: "message-finish" });
  }
}
