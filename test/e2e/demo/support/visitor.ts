import { Client } from "@langchain/langgraph-sdk";
import { expect } from "@playwright/test";
import type { Place } from "./chat-page.js";

type Init = Omit<RequestInit, "headers"> & { headers?: Record<string, string> };

/** Closes its connection afterwards. Unlike a browser, Node does not try again if the server closes one that it reuses. */
export function fetchOnce(url: string | URL, init: RequestInit = {}): Promise<Response> {
  return fetch(url, { ...init, headers: [...new Headers(init.headers), ["Connection", "close"]] });
}

/** A visitor who talks to the Worker without the page. */
export class Visitor {
  /** The value of the visitor's cookie. */
  readonly secret: string;
  readonly client: Client;
  readonly #origin: string;
  readonly #api: string;

  constructor(origin: string, place: Place, secret: string) {
    this.secret = secret;
    this.#origin = origin;
    this.#api = `${origin}/api/${place}`;
    this.client = new Client({ apiUrl: `${this.#api}/agent`, apiKey: secret, callerOptions: { fetch: fetchOnce } });
  }

  static async arrive(origin: string, place: Place): Promise<Visitor> {
    const { headers } = await fetchOnce(`${origin}/api/visitor`, { method: "POST", headers: { Origin: origin } });
    return new Visitor(origin, place, /^visitor=(\w+)/.exec(headers.getSetCookie()[0])![1]);
  }

  /** Paths are relative to the place's part of the API. */
  fetch(path: string, init: Init = {}): Promise<Response> {
    const headers = { Origin: this.#origin, Cookie: `visitor=${this.secret}`, ...init.headers };
    return fetchOnce(`${this.#api}/${path}`, { ...init, headers });
  }

  async get(path: string) {
    return (await this.#read(path)).json();
  }

  async exportOf(thread: string): Promise<Buffer> {
    return Buffer.from(await (await this.#read(`threads/${thread}/export`)).arrayBuffer());
  }

  post(path: string, data?: object): Promise<Response> {
    if (data === undefined || Buffer.isBuffer(data)) return this.fetch(path, { method: "POST", body: data });
    const headers = { "Content-Type": "application/json" };
    return this.fetch(path, { method: "POST", headers, body: JSON.stringify(data) });
  }

  /** Resolves to the text of the last message. */
  async ask(thread: string, content: string): Promise<string> {
    const run = { input: { messages: [{ type: "human", content }] }, ifNotExists: "create" } as const;
    const { messages } = (await this.client.runs.wait(thread, "agent", run)) as { messages: { content: string }[] };
    return messages.at(-1)!.content;
  }

  async threadIds(): Promise<string[]> {
    return (await this.client.threads.search({ select: ["thread_id"] })).map(({ thread_id }) => thread_id);
  }

  async #read(path: string): Promise<Response> {
    const response = await this.fetch(path);
    expect(response.status).toBe(200);
    return response;
  }
}
