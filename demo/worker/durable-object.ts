import { AgentObject } from "langgraph-checkpoint-edge/cloudflare";
import type { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { ChatService, graphOn, RUN_OPTIONS } from "../chat/service.js";
import { type Env, endpointOf } from "./env.js";
import { routes } from "./routes.js";

const BASE_PATH = "/api/durable-object/agent";

/** One visitor's threads and memories, and the agent that works on them. */
export class ChatObject extends AgentObject<Env> {
  override readonly options = { ...RUN_OPTIONS, basePath: BASE_PATH, sync: false };
  #service: ChatService | undefined;

  graphs(saver: DurableObjectSaver) {
    return { agent: graphOn(saver, () => endpointOf(this.env)) };
  }

  override async fetch(request: Request): Promise<Response> {
    if (new URL(request.url).pathname.startsWith(`${BASE_PATH}/`)) return super.fetch(request);
    const context = {
      waitUntil: (work: Promise<unknown>) => this.ctx.waitUntil(work),
      passThroughOnException() {},
      props: {},
    };
    return routes.fetch(request, { chat: this.#chat }, context);
  }

  /** The object would finish a crashed run by itself. The chat does it first, since it also tells the visitor of that. */
  override async alarm(info?: AlarmInvocationInfo): Promise<void> {
    await this.#chat.recoverLatest();
    return super.alarm(info);
  }

  get #chat(): ChatService {
    return (this.#service ??= new ChatService({
      saver: this.saver,
      endpoint: () => endpointOf(this.env),
      crash: () => this.ctx.abort("The visitor pressed Crash."),
      server: this.server,
    }));
  }
}
