import { AIMessageChunk } from "@langchain/core/messages";
import type { Chunk } from "../../engine/index.js";

interface MessageEvent {
  readonly event: string;
  readonly run_id?: string;
  readonly id?: string;
  readonly role?: string;
  readonly delta?: { readonly type: string; readonly text?: string };
}

/**
 * Turns the events of a run that protocol v2 started into LangGraph's stream modes: the text of the model's messages,
 * and the root graph's values, updates and custom events. Tool calls and their results arrive with the values.
 */
export function fromProtocol(): (event: Chunk) => Chunk | undefined {
  /** The id of the message that each model call is writing. */
  const writing = new Map<string | undefined, string | undefined>();

  const token = ({ namespace, node, data }: Chunk): Chunk | undefined => {
    const { event, run_id, id, role = "ai", delta } = data as MessageEvent;
    if (event === "message-start") writing.set(run_id, role === "ai" ? id : undefined);
    if (event === "message-finish") writing.delete(run_id);
    if (delta?.type !== "text-delta" || writing.get(run_id) === undefined) return undefined;
    const message = new AIMessageChunk({ id: writing.get(run_id), content: delta.text ?? "" });
    const metadata = { langgraph_node: node, langgraph_checkpoint_ns: namespace.join("|") };
    return { namespace: [], mode: "messages", data: [message, metadata] };
  };

  return (event) => {
    const { mode, namespace, data } = event;
    if (mode === "messages") return token(event);
    if (mode === "custom") {
      const { name, payload } = data as { name?: string; payload?: unknown };
      return { namespace: [], mode, data: name === undefined ? payload : data };
    }
    if (namespace.length > 0) return undefined;
    if (mode === "updates") {
      const { node, values } = data as { node?: string; values: unknown };
      return node === undefined ? undefined : { namespace, mode, data: { [node]: values } };
    }
    return mode === "values" || mode === "restart" || mode === "end" ? event : undefined;
  };
}
