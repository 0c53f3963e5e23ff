import { z } from "zod/v4";
import { uniqueId } from "../../base/clock.js";
import { quote } from "../../base/errors.js";
import { MAX_SOCKET_BODY } from "../../link/socket.js";
import { HttpError } from "../http/errors.js";
import { parse } from "../http/schema.js";
import { commandSchema, refusalOf } from "../protocol/commands.js";
import { filterSchema } from "../protocol/filter.js";
import type { Session } from "./session.js";

// The SDK's `transport: "websocket"`. It subscribes by commands, and all of its subscriptions share one stream.

const JSON_TYPE = { "content-type": "application/json" };
const unsubscribeSchema = z.strictObject({ subscription_id: z.string() });

type Handler = (session: Session, params: unknown, succeed: (result: object) => void) => Promise<void>;

/** The stream starts again, since a new subscription gets the last run from its start. The client skips what it has. */
const subscribe: Handler = async (session, params, succeed) => {
  const { url, subscriptions: earlier } = session.attachment;
  const id = uniqueId();
  const subscriptions = { ...earlier, [id]: parse(filterSchema, params) };
  if (JSON.stringify(subscriptions).length > MAX_SOCKET_BODY)
    throw new HttpError(
      413,
      "limit_exceeded",
      `A socket's subscriptions may take ${MAX_SOCKET_BODY} characters in all.`,
    );
  session.stop();
  session.attach({ subscriptions, request: { url, method: "POST", headers: JSON_TYPE, body: "{}" } });
  succeed({ subscription_id: id });
  await session.follow(false);
};

const unsubscribe: Handler = async (session, params, succeed) => {
  const { subscription_id: id } = parse(unsubscribeSchema, params);
  const all = Object.entries(session.attachment.subscriptions ?? {});
  const others = all.filter(([each]) => each !== id);
  if (others.length === all.length)
    throw new HttpError(404, "no_such_subscription", `There is no subscription ${quote(id)}.`);
  if (others.length === 0) session.stop();
  session.attach({ subscriptions: Object.fromEntries(others), ...(others.length === 0 && { request: undefined }) });
  succeed({});
};

const HANDLERS = new Map([
  ["subscription.subscribe", subscribe],
  ["subscription.unsubscribe", unsubscribe],
]);

/** Any other command takes the same route as over HTTP. */
async function replyByRoute({ host, attachment: { url, user } }: Session, id: number, body: string): Promise<object> {
  const route = new URL("../commands", url);
  const response = await host.fetch(new Request(route, { method: "POST", headers: JSON_TYPE, body }), user);
  const reply = (await response.json()) as { type?: string; error: string; message: string };
  return reply.type ? reply : refusalOf(id, new HttpError(response.status, reply.error, reply.message));
}

export async function answerSocketCommand(session: Session, command: unknown, text: string): Promise<void> {
  const { id, method, params } = parse(commandSchema, command);
  const send = (reply: object): void => session.send(JSON.stringify(reply));
  const handler = HANDLERS.get(method);
  if (!handler) return send(await replyByRoute(session, id, text));
  await handler(session, params, (result) => send({ type: "success", id, result })).catch((error: unknown) => {
    if (!(error instanceof HttpError)) throw error;
    send(refusalOf(id, error));
  });
}
