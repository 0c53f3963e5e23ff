import { requireDelay } from "../../base/arguments.js";
import { CheckpointError, hasCode, invalidArgument, messageOf, throwIfAborted } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import { CONTENT_TYPE, open, readBody, seal } from "../envelope.js";
import { RefusedError, WrongUserError } from "./errors.js";
import type { HubOptions } from "./pass.js";
import { requestToWire, type SyncRequest, WRONG_USER } from "../protocol.js";
import { wrongHub } from "../state.js";
import { unlessStalled } from "./timeout.js";

const TIMEOUT_MS = 60_000;
/** A reply is about a megabyte, unless it is a single record. */
const MAX_REPLY_BYTES = 128 * 1024 * 1024;
const MAX_ERROR_BYTES = 65_536;

/** The error for a refusal, with what the hub, or the application in front of it, says of it. */
async function refusalOf(response: Response): Promise<CheckpointError> {
  const { status } = response;
  const refused = (reason = ""): RefusedError =>
    new RefusedError(status, `The hub answered ${status}. ${reason}`.trimEnd());
  try {
    const text = new TextDecoder().decode(await readBody(response, MAX_ERROR_BYTES));
    if (response.headers.get("content-type")?.startsWith("text/plain")) return refused(text.slice(0, 500));
    const { error, message } = JSON.parse(text) as Record<string, unknown>;
    if (typeof message !== "string") return refused();
    if (error === "wrong_hub") return wrongHub();
    if (error === WRONG_USER) return new WrongUserError();
    return refused(
      message.slice(0, 500) + (status >= 500 && typeof error === "string" ? ` (${error.slice(0, 40)})` : ""),
    );
  } catch {
    return refused();
  }
}

export async function headersOf({ headers }: HubOptions): Promise<Headers> {
  return new Headers(typeof headers === "function" ? await headers() : headers);
}

async function post(
  options: HubOptions,
  body: Uint8Array<ArrayBuffer>,
  signal: AbortSignal,
  advance: () => void,
): Promise<Uint8Array> {
  const headers = await headersOf(options);
  headers.set("content-type", CONTENT_TYPE);
  signal.throwIfAborted();
  // A browser's `fetch` throws if it is called as another object's method.
  const send = options.fetch ?? fetch;
  const response = await send(String(options.url), {
    method: "POST",
    headers: Object.fromEntries(headers),
    body,
    signal,
  });
  if (!response.ok) throw await refusalOf(response);
  return readBody(response, MAX_REPLY_BYTES, advance);
}

/** A wrong option would otherwise show only as a hub that cannot be reached. */
export function checkHubOptions({ url, fetch: send, headers, timeoutMs }: HubOptions): void {
  if (!(url instanceof URL) && (typeof url !== "string" || !url))
    throw invalidArgument("url must be the hub's address.");
  if (send != null && typeof send !== "function") throw invalidArgument("fetch must be a function.");
  if (headers != null && typeof headers !== "function" && typeof headers !== "object") {
    throw invalidArgument("headers must be an object, or a function that gives one.");
  }
  requireDelay(timeoutMs ?? TIMEOUT_MS, "timeoutMs");
}

/** Sends one request to the hub, and parses its reply. */
export async function call<T>(
  options: HubOptions,
  isEncrypted: boolean,
  request: SyncRequest,
  parse: (wire: Wire) => T,
  signal: AbortSignal | undefined,
): Promise<T> {
  throwIfAborted(signal);
  const body = seal(requestToWire({ ...request, user: options.user }), isEncrypted);
  let reply: Uint8Array;
  try {
    reply = await unlessStalled(options.timeoutMs ?? TIMEOUT_MS, signal, (own, advance) =>
      post(options, body, own, advance),
    );
  } catch (cause) {
    throwIfAborted(signal);
    if (hasCode(cause, "refused", "wrong_hub", "limit_exceeded")) throw cause;
    throw new CheckpointError("offline", `The hub could not be reached (${messageOf(cause)}).`, { cause });
  }
  throwIfAborted(signal);
  try {
    return open(reply, MAX_REPLY_BYTES, parse);
  } catch (cause) {
    if (!hasCode(cause, "invalid_argument")) throw cause;
    const message = `The reply is not a sync hub's. ${cause.message} Check the url, and whether the network wants a login.`;
    throw new CheckpointError("offline", message, { cause });
  }
}
