import { type PlainRequest, receiveResponse, sendResponse } from "./exchange.js";

// A request to a server in a Web Worker. It has a message channel of its own, on which `null` means the end.

const REQUEST = "langgraph-checkpoint-edge request";

interface Port {
  onmessage: ((event: { data: string | null }) => void) | null;
  postMessage(message: string | null): void;
  close(): void;
}

/** Browsers and Node have it, and the types of Workers leave it out. */
declare const MessageChannel: new () => Record<"port1" | "port2", Port>;

/** A Web Worker, or a port to one. */
export interface MessageTarget {
  postMessage(message: unknown, transfer: never[]): void;
}

/** The part of a `MessageEvent` that a server reads. */
export interface PortMessage {
  readonly data: unknown;
  readonly ports: readonly unknown[];
}

export function fetchByPort(target: MessageTarget, request: PlainRequest, signal: AbortSignal): Promise<Response> {
  return receiveResponse(({ hear, end }) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => (data === null ? end() : hear(data));
    target.postMessage({ [REQUEST]: request }, [port2 as never]);
    return () => {
      port1.postMessage(null);
      port1.close();
    };
  }, signal);
}

/** Answers a request from `fetchByPort`, and leaves any other message to the application. */
export async function answerByPort(
  { data, ports }: PortMessage,
  fetch: (request: PlainRequest, signal: AbortSignal) => Promise<Response>,
): Promise<void> {
  const request = (Object(data) as Record<string, PlainRequest | undefined>)[REQUEST];
  if (!request) return;
  const port = ports[0] as Port;
  const left = new AbortController();
  port.onmessage = () => left.abort();
  try {
    await sendResponse(await fetch(request, left.signal), (message) => port.postMessage(message));
  } catch (error) {
    if (!left.signal.aborted) throw error;
  } finally {
    port.postMessage(null);
    port.close();
  }
}
