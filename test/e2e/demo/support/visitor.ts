import { Client } from "@langchain/langgraph-sdk";
import { type APIRequestContext, type APIResponse, request } from "@playwright/test";
import type { Place } from "./chat-page.js";

/** A visitor who talks to the Worker without the page. */
export class Visitor {
  readonly http: APIRequestContext;
  readonly client: Client;

  private constructor(http: APIRequestContext, client: Client) {
    this.http = http;
    this.client = client;
  }

  /** Paths are relative to the place's part of the API. */
  static async arrive(url: string, place: Place): Promise<Visitor> {
    // Unlike a browser, this client does not try again when an idle connection closes under it.
    const extraHTTPHeaders = { Origin: url, Connection: "close" };
    const http = await request.newContext({ baseURL: `${url}/api/${place}/`, extraHTTPHeaders });
    await http.post("/api/visitor", { failOnStatusCode: true });
    const [{ value: apiKey }] = (await http.storageState()).cookies;
    return new Visitor(http, new Client({ apiUrl: `${url}/api/${place}/agent`, apiKey }));
  }

  async get(path: string) {
    return (await this.http.get(path, { failOnStatusCode: true })).json();
  }

  post(path: string, data?: object | string): Promise<APIResponse> {
    return this.http.post(path, { data });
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
}
