import { DurableObject } from "cloudflare:workers";
import { DurableObjectSaver, recoveryAlarm } from "langgraph-checkpoint-edge/durable-object";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { makeAgent } from "./agent.js";

/** One user's threads and their agent. The alarm finishes a run that a deploy or an eviction has cut short. */
export class Chats extends DurableObject {
  saver = new DurableObjectSaver(this.ctx.storage);
  server = agentServer({ agent: makeAgent(this.saver) }, { basePath: "/api" });
  recovery = recoveryAlarm(this.saver, this.server.recover);
  fetch(request: Request) {
    return this.server.fetch(request);
  }
  alarm(info: AlarmInvocationInfo) {
    return this.recovery.alarm(info);
  }
}

export default {
  // Each browser is a user, known by a random cookie. Put your own sign-in here before you add a model's key.
  fetch(request: Request, env: { CHATS: DurableObjectNamespace<Chats> }) {
    const user = /(?:^|; )user=([\da-f-]{36})/.exec(request.headers.get("Cookie") ?? "")?.[1];
    const { origin, pathname } = new URL(request.url);
    // A link or a form on another site arrives without the cookie, and must not replace it.
    if (pathname === "/api/session" && request.headers.get("Origin") === origin) {
      const secure = request.url.startsWith("https:") ? "; Secure" : "";
      const cookie = `user=${user ?? crypto.randomUUID()}; HttpOnly; SameSite=Strict; Max-Age=31536000${secure}`;
      return new Response(null, { status: 204, headers: { "Set-Cookie": cookie } });
    }
    return user ? env.CHATS.getByName(user).fetch(request) : new Response("Sign in first.", { status: 401 });
  },
};
