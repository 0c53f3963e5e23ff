import type { EdgeSaver } from "langgraph-checkpoint-edge";
import { AgentObject, forward } from "langgraph-checkpoint-edge/cloudflare";
import { makeAgent } from "./agent.js";

/** One user's threads and their agent. It finishes a run that a deploy has cut short, and hibernates while idle. */
export class Chats extends AgentObject {
  graphs(saver: EdgeSaver) {
    return { agent: makeAgent(saver) };
  }
  options = { basePath: "/api" };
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
    if (!user) return new Response("Sign in first.", { status: 401 });
    return forward(env.CHATS.getByName(user), request, { user });
  },
};
