import { DurableObject } from "cloudflare:workers";
import { DurableObjectSaver, recoveryAlarm } from "langgraph-checkpoint-edge/durable-object";
import { ChatService } from "../chat/service.js";
import { type Env, endpointOf } from "./env.js";
import { routes } from "./routes.js";

/** One visitor's threads and memories, and the agent that works on them. */
export class ChatObject extends DurableObject<Env> {
  readonly #saver = new DurableObjectSaver(this.ctx.storage);
  readonly #chat = new ChatService({
    saver: this.#saver,
    endpoint: () => endpointOf(this.env),
    crash: () => this.ctx.abort("The visitor pressed Crash."),
    basePath: "/api/durable-object/agent",
  });
  /** Finishes a crashed run even if the visitor never comes back. */
  readonly #recovery = recoveryAlarm(this.#saver, (id) => this.#chat.run(id, { type: "recover" }), {
    intervalMs: 3000,
  });

  override async fetch(request: Request): Promise<Response> {
    const context = {
      waitUntil: (work: Promise<unknown>) => this.ctx.waitUntil(work),
      passThroughOnException() {},
      props: {},
    };
    return routes.fetch(request, { chat: this.#chat }, context);
  }

  override alarm(info?: AlarmInvocationInfo): Promise<void> {
    return this.#recovery.alarm(info);
  }
}
