import { nestedOptions, optionsOf, requireCount } from "../../base/arguments.js";
import { CheckpointError, type CheckpointErrorCode, invalidArgument } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { itemSideToWire } from "../../items/index.js";
import { coreOf } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { drain } from "../../link/drain.js";
import type { ThreadStore } from "../../threads/index.js";
import { CONTENT_TYPE, open, readBody, seal } from "../envelope.js";
import { listChanges } from "./feed.js";
import { answerPull, answerPush } from "./hub.js";
import { answerItems } from "./items.js";
import { changesToWire, parseRequest, type SyncRequest, statusToWire, userOf, WRONG_USER } from "../protocol.js";

export interface SyncServerOptions {
  /** Whose hub this is. It refuses a device that names another user. Default: the saver's `scope`, if any. */
  readonly user?: string | undefined;
  /** The other origins whose pages may call the hub, and whether with cookies. Default: none. */
  readonly cors?:
    | { readonly origin: string | readonly string[]; readonly credentials?: boolean | undefined }
    | undefined;
  /** The largest request body, before and after inflation. Default: the saver's `maxValueBytes`, plus 2 MiB. */
  readonly maxBodyBytes?: number | undefined;
  /** Is given each error whose details a device is not shown. Default: `console.error`. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

export interface SyncServer {
  /** Answers a device, at whatever path. It never rejects. */
  readonly fetch: (request: Request) => Promise<Response>;
}

/** A value that is stored whole travels whole, with the rest of its batch. */
const BATCH_ROOM = 2 * 1024 * 1024;

type Statuses = Partial<Record<CheckpointErrorCode, number>>;

/** The errors that a request can cause. All others are the hub's own. */
const STATUSES: Statuses = { invalid_argument: 400, limit_exceeded: 413, conflict: 409, wrong_hub: 409 };

function refusal(status: number, error: string, message: string, headers?: Record<string, string>): Response {
  return Response.json({ error, message }, { status, headers });
}

function refusalOf(error: unknown, statuses: Statuses): Response | undefined {
  const status = error instanceof CheckpointError && statuses[error.code];
  return status ? refusal(status, error.code, error.message) : undefined;
}

async function answer(threads: ThreadStore, request: SyncRequest): Promise<Wire> {
  const { session } = threads.internals;
  if (request.kind === "changes") return changesToWire(await listChanges(session.records, request));
  if (request.kind === "items") return (await answerItems(session, request)).map(itemSideToWire);
  return statusToWire(await (request.kind === "pull" ? answerPull(threads, request) : answerPush(threads, request)));
}

export function withCors(
  request: Request,
  response: Response,
  { origin, credentials }: NonNullable<SyncServerOptions["cors"]>,
): Response {
  const allowed = [origin].flat().find((each) => each === "*" || each === request.headers.get("origin"));
  const { headers } = response;
  headers.set("vary", "Origin");
  if (allowed === undefined) return response;
  headers.set("access-control-allow-origin", allowed);
  if (credentials) headers.set("access-control-allow-credentials", "true");
  if (request.method !== "OPTIONS") return response;
  headers.set("access-control-allow-headers", request.headers.get("access-control-request-headers") ?? "");
  // Without this, a browser would ask again before nearly every request.
  headers.set("access-control-max-age", "600");
  return response;
}

/**
 * Makes a saver's store the hub that devices sync with. It keeps nothing in memory, so a Worker can make one for each
 * request. It authenticates nobody: check the request first, and pass the saver of that user's store.
 *
 * @example
 * return syncServer(new D1Saver(env.DB, { scope: userId })).fetch(request);
 */
export function syncServer(saver: EdgeSaver, options: SyncServerOptions = {}): SyncServer {
  const { threads } = coreOf(saver, "The first argument of syncServer");
  options = optionsOf(options, "syncServer", { user: true, cors: true, maxBodyBytes: true, onError: true });
  const user = userOf(options.user, threads);
  const cors = nestedOptions(options.cors, "cors", { origin: true, credentials: true });
  const { onError = (error: unknown) => console.error(error) } = options;
  const maxBytes = requireCount(
    options.maxBodyBytes ?? threads.internals.session.maxSize + BATCH_ROOM,
    "maxBodyBytes",
    1,
  );
  if (cors && !cors.origin) throw invalidArgument('cors needs an origin, such as { origin: "https://example.com" }.');

  const respond = async (request: Request): Promise<Response> => {
    if (cors && request.method === "OPTIONS") return new Response(null, { status: 204 });
    if (request.method !== "POST")
      return refusal(405, "invalid_argument", "This is a sync hub, which only syncClient can call.", { allow: "POST" });
    if (request.headers.get("content-type") !== CONTENT_TYPE) {
      return refusal(415, "invalid_argument", `The body must have Content-Type: ${CONTENT_TYPE}.`);
    }
    let message: SyncRequest;
    try {
      message = open(await readBody(request, maxBytes), maxBytes, parseRequest);
    } catch (error) {
      return (
        refusalOf(error, { ...STATUSES, newer_format: 400, refused: 400 }) ??
        refusal(400, "invalid_argument", "The body could not be read.")
      );
    }
    // All tabs share a cookie, so a request can come with the sign-in of someone whose data it does not hold.
    if (user !== undefined && user !== (message.user ?? user))
      return refusal(409, WRONG_USER, "This hub serves another user than the device names.");
    try {
      const body = seal(await answer(threads, message), threads.internals.session.records.isEncrypted);
      return new Response(body, { headers: { "content-type": CONTENT_TYPE, "cache-control": "no-store" } });
    } catch (error) {
      const known = refusalOf(error, STATUSES);
      if (known) return known;
      onError(error);
      return refusal(
        500,
        error instanceof CheckpointError ? error.code : "internal",
        "The hub could not complete the request.",
      );
    }
  };
  return {
    async fetch(request) {
      const response = await respond(request);
      await drain(request, maxBytes);
      return cors ? withCors(request, response, cors) : response;
    },
  };
}
