import { type APIRequestContext, type APIResponse, request } from "@playwright/test";
import type { Place } from "./chat-page.js";

/** A visitor who talks to the Worker without the page. */
export class Visitor {
  readonly http: APIRequestContext;

  private constructor(http: APIRequestContext) {
    this.http = http;
  }

  /** Paths are relative to the place's part of the API. */
  static async arrive(url: string, place: Place): Promise<Visitor> {
    // Unlike a browser, this client does not try again when an idle connection closes under it.
    const extraHTTPHeaders = { Origin: url, Connection: "close" };
    const http = await request.newContext({ baseURL: `${url}/api/${place}/`, extraHTTPHeaders });
    await http.post("/api/visitor", { failOnStatusCode: true });
    return new Visitor(http);
  }

  async get(path: string) {
    return (await this.http.get(path, { failOnStatusCode: true })).json();
  }

  post(path: string, data?: object | string): Promise<APIResponse> {
    return this.http.post(path, { data });
  }

  /** Resolves to the events of the run. */
  async run(thread: string, command: object): Promise<{ type: string; text?: string; message?: string }[]> {
    const events = (await (await this.post(`threads/${thread}/runs`, command)).text()).trim().split("\n\n");
    return events.map((event) => JSON.parse(event.slice("data: ".length)));
  }

  /** Resolves to the reply, put together from its tokens. */
  async ask(thread: string, text: string): Promise<string> {
    const events = await this.run(thread, { type: "send", messageId: text, text, overrides: "unfinished" });
    return events.map((event) => event.text ?? "").join("");
  }
}
