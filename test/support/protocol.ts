// Clients of protocol v2: a raw event stream, and the controller that is behind `useStream`.
import { StreamController } from "@langchain/langgraph-sdk/stream";
import { expect, onTestFinished, vi } from "vitest";
// @langchain/react pins this version, and exports its controller only through the hook.
import { StreamController as PinnedController } from "langgraph-sdk-1.11/stream";
import { transcript } from "./server.js";

export const CONTROLLERS = { "SDK 1.11": PinnedController, "SDK 1.17": StreamController };
export const CHANNELS = [
  "values",
  "updates",
  "messages",
  "tools",
  "lifecycle",
  "input",
  "checkpoints",
  "tasks",
  "custom",
];

export const eventually = <T>(check: () => T) => vi.waitFor(check, { timeout: 15_000, interval: 10 });

export function isEnd({ method, params }): boolean {
  return method === "lifecycle" && params.namespace.length === 0 && params.data.event !== "running";
}

/** The two routes of a thread, on any server's connection. */
export function wire({ apiUrl, fetch }, threadId = "t") {
  const post = (route: string, body: unknown, signal?: AbortSignal): Promise<Response> =>
    fetch(`${apiUrl}/threads/${threadId}/${route}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
  const command = async (method: string, params: unknown) => {
    const response = await post("commands", { id: 7, method, params });
    return { status: response.status, ...((await response.json()) as { result?: { run_id: string } }) };
  };
  const start = (content: string, more = {}) =>
    command("run.start", { assistant_id: "agent", input: { messages: [{ type: "human", content }] }, ...more });

  async function listen(filter = {}) {
    const reader = (await post("stream/events", { channels: CHANNELS, ...filter })).body.getReader();
    onTestFinished(() => reader.cancel());
    const events = [];
    const decoder = new TextDecoder();
    const stream = {
      events,
      closed: false,
      data: (method: string) => events.filter((event) => event.method === method).map(({ params }) => params.data),
      text: () =>
        stream
          .data("messages")
          .map(({ delta }) => delta?.text ?? "")
          .join(""),
      states: () =>
        events
          .filter(({ method, params }) => method === "lifecycle" && !params.namespace[0])
          .map(({ params }) => params.data.event),
      ended: (runs = 1) => eventually(() => expect(events.filter(isEnd)).toHaveLength(runs)),
    };
    void (async () => {
      let rest = "";
      for (let part = await reader.read(); !part.done; part = await reader.read()) {
        const lines = (rest + decoder.decode(part.value, { stream: true })).split("\n");
        rest = lines.pop();
        for (const line of lines) if (line.startsWith("data: ")) events.push(JSON.parse(line.slice(6)));
      }
      stream.closed = true;
    })();
    return stream;
  }
  return { post, command, start, listen };
}

/** What a mounted `useStream` is. `seen` has each state that it has been in. */
export async function mount(Controller, client, fetch, threadId = "t") {
  const chat = new Controller({ assistantId: "agent", client, fetch, threadId, reconnectDelayMs: () => 20 });
  onTestFinished(() => chat.dispose());
  const now = () => chat.rootStore.getSnapshot();
  const seen = [];
  await chat.hydrationPromise;
  chat.rootStore.subscribe(() => seen.push(now()));
  const shows = (isLoading: boolean, ...lines: string[]) =>
    eventually(() => expect([now().error, now().isLoading, transcript(now())]).toEqual([undefined, isLoading, lines]));
  return { chat, now, seen, shows };
}
