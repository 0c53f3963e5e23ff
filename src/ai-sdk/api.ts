import type { Connection } from "../link/connection.js";
import { textOf } from "../link/exchange.js";
import { type Fields, type Interrupt, type Message, objectIn, type Thread } from "./shapes.js";

const MODES = ["values", "messages-tuple", "custom"];

export interface Frame {
  readonly event: string;
  readonly data: unknown;
}

export interface Run {
  readonly id: string;
  /** Opens its stream. The frames of one list have arrived together. */
  readonly frames: (signal: AbortSignal) => AsyncIterable<Frame[]>;
}

/** The server has answered with an error. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: unknown;

  constructor(status: number, body: string) {
    const { error, message } = Object(objectIn(body)) as Fields;
    super(typeof message === "string" ? message : `The server answered ${status}. ${body.slice(0, 200)}`.trim());
    this.status = status;
    this.code = error;
  }
}

export function isRefusal(error: unknown, ...codes: string[]): boolean {
  return error instanceof Refusal && codes.includes(error.code as string);
}

/** Whether a request that has failed in this way may have been carried out all the same. */
export function isOutage(error: unknown): boolean {
  return error instanceof TypeError || (error instanceof Refusal && error.status >= 500);
}

async function* framesOf(response: Response): AsyncGenerator<Frame[]> {
  let pending = "";
  for await (const text of textOf(response)) {
    pending += text;
    if (!text.includes("\n")) continue;
    const frames = pending.split("\n\n");
    pending = frames.pop() as string;
    yield frames.flatMap((frame) => {
      const [, event, json] = /(?:^|\n)event: ([^\n]*)\ndata: ([^\n]*)/.exec(frame) ?? [];
      return event && json ? { event, data: JSON.parse(json) as unknown } : [];
    });
  }
}

/** The server's routes for one thread. */
export class ThreadApi {
  readonly #connection: Connection;
  readonly #threadId: string;
  readonly #headers: Headers;

  constructor(connection: Connection, threadId: string, headers?: Headers | Record<string, string>) {
    this.#connection = connection;
    this.#threadId = threadId;
    this.#headers = new Headers(headers);
  }

  /** A request with a body is a POST. */
  async #fetch(path: string, body?: Fields, signal?: AbortSignal): Promise<Response> {
    const { apiUrl, fetch } = this.#connection;
    const headers = new Headers(this.#headers);
    if (body) headers.set("content-type", "application/json");
    const init = { headers, ...(signal && { signal }), ...(body && { method: "POST", body: JSON.stringify(body) }) };
    const response = await fetch(`${apiUrl}/threads/${encodeURIComponent(this.#threadId)}${path}`, init);
    if (response.ok) return response;
    throw new Refusal(response.status, await response.text());
  }

  async json<T>(path: string, body?: Fields): Promise<T> {
    return (await (await this.#fetch(path, body)).json()) as T;
  }

  /** A thread that does not exist yet is an empty one. */
  async thread(): Promise<Thread> {
    const { status, values, interrupts, error } = await this.json<Fields>("").catch((error: unknown): Fields => {
      if (isRefusal(error, "thread_not_found")) return {};
      throw error;
    });
    return {
      messages: (Object(values).messages ?? []) as Message[],
      interrupts: Object.values(Object(interrupts) as Record<string, Interrupt[]>).flat(),
      isBusy: status === "busy",
      error: status === "error" ? String(Object(error).message ?? "The run has failed.") : undefined,
    };
  }

  /** The request is not aborted until its run is known, so that an unmount loses no message, and a stop no run. */
  async start(fields: Fields): Promise<Run> {
    const left = new AbortController();
    const body = { stream_mode: MODES, stream_subgraphs: true, if_not_exists: "create", ...fields };
    const batches = framesOf(await this.#fetch("/runs/stream", body, left.signal));
    let first: Frame[] = [];
    while (first.length === 0) {
      const next = await batches.next();
      if (next.done) throw brokenOff();
      first = next.value;
    }
    return {
      id: String(Object(first[0]?.data).run_id),
      async *frames(signal) {
        if (signal.aborted) left.abort();
        signal.addEventListener("abort", () => left.abort());
        yield first;
        yield* batches;
      },
    };
  }

  /** The run that has the thread, if any. */
  async running(): Promise<Run | undefined> {
    const [run] = await this.json<{ run_id: string }[]>("/runs?status=running&select=run_id");
    if (!run) return undefined;
    const path = `/runs/${run.run_id}/stream?${MODES.map((mode) => `stream_mode=${mode}`).join("&")}`;
    return { id: run.run_id, frames: (signal) => this.#stream(path, undefined, signal) };
  }

  /** Resolves once the run has stopped, and its words are saved. */
  async cancel(runId: string): Promise<void> {
    await this.#fetch(`/runs/${runId}/cancel`, {});
  }

  /** Has an item whenever a run starts or ends, or the state is changed. The thread need not exist yet. */
  changes(signal: AbortSignal): AsyncIterable<Frame[]> {
    return this.#stream("/stream/events", { channels: ["lifecycle"] }, signal);
  }

  async *#stream(path: string, body: Fields | undefined, signal: AbortSignal): AsyncGenerator<Frame[]> {
    yield* framesOf(await this.#fetch(path, body, signal));
  }
}

/** The AI SDK knows a lost connection by this type, and the word "network". */
export function brokenOff(): TypeError {
  return new TypeError("The network connection broke off before the reply had ended.");
}
