import { drain } from "../../link/drain.js";
import { hubChanges, NOTICES_HEADER, syncServer, withCors } from "../../sync/hub/index.js";
import type { Action, Requester } from "../access.js";
import type { ServerContext } from "../context.js";
import { lastingOptions } from "../following.js";
import { errorResponse, HttpError } from "../http/errors.js";
import { toJson } from "../http/json.js";
import { eventStream, type Frame } from "../http/sse.js";
import type { Handler } from "../server.js";

/** A device reads and writes the whole store, so its user must be allowed all of these, on no thread in particular. */
const ACTIONS: readonly Action[] = [
  "thread.list",
  "thread.read",
  "thread.create",
  "thread.update",
  "thread.delete",
  "state.update",
  "run.create",
  "run.answer",
  "run.steer",
  "run.cancel",
  "store.read",
  "store.write",
];

/** A `user` is any JSON. It names someone if it is an id, or has one. */
function idOf(user: unknown): string | undefined {
  const id = typeof user === "object" && user !== null && "id" in user ? user.id : user;
  return typeof id === "number" || (typeof id === "string" && id !== "") ? String(id) : undefined;
}

/** The sync hub beside a server, under that server's rules. A GET gives a stream with an event for each change. */
export function hubOf(server: ServerContext, isOn: boolean | undefined): Handler {
  const { saver, core, settings, privateFields } = server;
  const { cors, onError } = settings;

  const admit = async (requester: Requester): Promise<void> => {
    if (isOn === false) throw new HttpError(404, "unsupported", "This server has no sync hub.");
    if (!isOn && (requester.isRestricted || (await privateFields.areUsed()))) {
      const message =
        "A device gets all that a store holds. With authorize or private fields, a server needs sync: true.";
      throw new HttpError(403, "forbidden", message);
    }
    for (const action of ACTIONS) await requester.require(action);
  };

  const answer: Handler = async (request, requester, relay) => {
    if (cors && request.method === "OPTIONS") return new Response(null, { status: 204 });
    await admit(requester);
    if (request.method !== "GET") {
      const response = await syncServer(saver, { user: idOf(requester.user), onError }).fetch(request);
      response.headers.set(NOTICES_HEADER, "1");
      response.headers.set("access-control-expose-headers", NOTICES_HEADER);
      return response;
    }
    async function* frames(signal: AbortSignal): AsyncGenerator<Frame> {
      const changes = hubChanges(core.threads, signal);
      await changes.next();
      relay?.onReady(undefined);
      // A device may have missed changes before its stream was open.
      if (!relay?.isResumed) yield { data: "changed" };
      for await (const _ of changes) yield { data: "changed" };
    }
    return eventStream(request, frames, { ...lastingOptions(server, relay), json: toJson });
  };

  return async (request, requester, relay) => {
    const response = await answer(request, requester, relay).catch((error: unknown) => errorResponse(error, onError));
    await drain(request, settings.maxBodyBytes);
    return cors ? withCors(request, response, cors) : response;
  };
}
