import { optionsOf, requireCount } from "../base/arguments.js";
import { backoffMs } from "../base/backoff.js";

/** How a run goes on after a transient error. */
export interface RetryOptions {
  /** How often one step is tried, the first time included. Default: 6. */
  readonly maxAttempts?: number | undefined;
  /** The longest first wait, which doubles with each attempt. Default: 500. */
  readonly initialDelayMs?: number | undefined;
  /** Default: 30,000. A longer Retry-After still holds. */
  readonly maxDelayMs?: number | undefined;
  /** The run fails at once if a server asks for a longer wait than this. Default: 600,000. */
  readonly maxRetryAfterMs?: number | undefined;
  /** Replaces the classifier, and is given its verdict. */
  readonly retryOn?: ((error: unknown, passing: boolean) => boolean) | undefined;
}

const TRANSIENT_NAME = /Timeout|RateLimit|APIConnection|NetworkError/;
const TRANSIENT_CODE =
  /^(ECONN(RESET|REFUSED|ABORTED)|ETIMEDOUT|EPIPE|EAI_AGAIN|E(NET|HOST)UNREACH|UND_ERR_(SOCKET|.*TIMEOUT))$/;
/** What providers call a transient error inside a stream, whose HTTP status was already 200. */
const TRANSIENT_KIND =
  /^((server|api|overloaded|rate_limit|timeout|service_unavailable)_error|rate_limit_exceeded|server_is_overloaded)$/;
/** The mark that `getRetryable` of @langchain/core reads. This layer does not import LangChain. */
const RETRYABLE: unique symbol = Symbol.for("langchain.errors.retryable");
/** What `fetch` says in each runtime and model clients make of it. "Abort" is LangGraph's `stepTimeout`. */
const TRANSIENT_MESSAGE =
  /^Abort$|^terminated$|^Load failed$|^Error in (input|body) stream|fetch failed|failed to fetch|network ?error|connection (error|lost)|socket hang up|timed out|internal error; reference/i;

type Headers = { get?(name: string): unknown } & Record<string, unknown>;

/** The fields that HTTP clients put on their errors. */
interface Failure {
  name?: unknown;
  message?: unknown;
  code?: unknown;
  type?: unknown;
  /** The provider's own description, from the body of its reply. */
  error?: { code?: unknown; type?: unknown } | null;
  /** Cloudflare sets these two. */
  retryable?: unknown;
  overloaded?: unknown;
  [RETRYABLE]?: unknown;
  status?: unknown;
  statusCode?: unknown;
  headers?: Headers;
  response?: { status?: unknown; headers?: Headers };
  retryAfterMs?: unknown;
  issues?: unknown;
  errors?: unknown;
  cause?: unknown;
}

/** An error and its causes. */
function chainOf(error: unknown): Failure[] {
  const chain: Failure[] = [];
  for (let link = error; typeof link === "object" && link !== null && chain.length < 8; link = chain.at(-1)?.cause) {
    chain.push(link);
  }
  return chain;
}

/** The errors of a step, of which there are several if several of its nodes failed. */
function errorsOf(error: unknown): unknown[] {
  return error instanceof AggregateError && error.errors.length > 0 ? error.errors : [error];
}

export function schemaErrorIn(error: unknown): unknown {
  return errorsOf(error)
    .flatMap(chainOf)
    .find(({ issues }) => Array.isArray(issues));
}

/** Whether one error, leaving its cause aside, is transient. `undefined` if it does not say. */
function classify(failure: Failure): boolean | undefined {
  const { name, message, code, type, error, status, statusCode, response, issues } = failure;
  const kinds = [code, type, error?.code, error?.type]
    .filter((kind) => typeof kind === "string" || typeof kind === "number")
    .map(String);
  if (kinds.includes("insufficient_quota") || Array.isArray(issues)) return false;
  if (typeof failure[RETRYABLE] === "boolean") return failure[RETRYABLE];
  // Cloudflare asks that an overloaded object is not called again, even if the error is retryable.
  if (failure.retryable === true) return failure.overloaded !== true;
  // Inside a stream, a gateway gives the upstream status as the code.
  const statuses = [status, statusCode, response?.status, ...kinds].map(Number);
  const http = statuses.find((each) => each >= 400 && each < 600);
  if (http) return http === 408 || http === 429 || http >= 500;
  if (kinds.some((kind) => TRANSIENT_KIND.test(kind) || TRANSIENT_CODE.test(kind))) return true;
  return TRANSIENT_NAME.test(String(name)) || TRANSIENT_MESSAGE.test(String(message)) || undefined;
}

function isTransient(error: unknown): boolean {
  return (
    chainOf(error)
      .map(classify)
      .find((verdict) => verdict !== undefined) ?? false
  );
}

/** Some providers answer a bad key or an empty account with 400. */
const ACCOUNT_MESSAGE = /api.?key|credit|billing|quota/i;

/** Whether a service has refused the content of a request, so that it would refuse the same content for ever. */
export function isRefusedContent(error: unknown): boolean {
  const chain = errorsOf(error).flatMap(chainOf);
  if (chain.some(({ message }) => ACCOUNT_MESSAGE.test(String(message)))) return false;
  return chain.some(({ status, statusCode, response }) =>
    [400, 413, 415, 422].includes(Number(status ?? statusCode ?? response?.status)),
  );
}

function retryAfterMs({ headers, response, retryAfterMs: given }: Failure): number {
  const all = headers ?? response?.headers ?? {};
  const header = (name: string): unknown =>
    typeof all.get === "function"
      ? all.get(name)
      : Object.entries(all).find(([key]) => key.toLowerCase() === name)?.[1];
  const after = header("retry-after");
  const date = typeof after === "string" && Number.isNaN(Number(after)) ? Date.parse(after) - Date.now() : 0;
  return Number(header("retry-after-ms")) || Number(after) * 1000 || date || Number(given) || 0;
}

/** For an error that is worth another attempt: the wait after a step's nth failure, or nothing if that was its last. */
export type RetryPolicy = (error: unknown) => ((failures: number) => number | undefined) | undefined;

/** `isOutage` knows the transient errors of the store, which only its backend can tell. */
export function retryPolicy(
  retry: RetryOptions | boolean | undefined,
  isOutage?: (error: unknown) => boolean,
): RetryPolicy {
  if (!retry) return () => undefined;
  const options = optionsOf(retry === true ? undefined : retry, "retry", {
    maxAttempts: true,
    initialDelayMs: true,
    maxDelayMs: true,
    maxRetryAfterMs: true,
    retryOn: true,
  });
  const maxAttempts = requireCount(options.maxAttempts ?? 6, "retry.maxAttempts", 1);
  const firstMs = requireCount(options.initialDelayMs ?? 500, "retry.initialDelayMs", 0);
  const maxMs = requireCount(options.maxDelayMs ?? 30_000, "retry.maxDelayMs", 0);
  const maxAskedMs = requireCount(options.maxRetryAfterMs ?? 600_000, "retry.maxRetryAfterMs", 0);
  const { retryOn = (_, transient) => transient } = options;
  return (error) => {
    const errors = errorsOf(error);
    if (!errors.every((each) => retryOn(each, isTransient(each) || chainOf(each).some((link) => isOutage?.(link)))))
      return undefined;
    const askedMs = Math.max(0, ...errors.flatMap(chainOf).map(retryAfterMs));
    if (askedMs > maxAskedMs) return undefined;
    // Added, not compared, so that runs which were all told the same time do not all come back at once.
    return (failures) => (failures < maxAttempts ? askedMs + backoffMs(failures - 1, firstMs, maxMs) : undefined);
  };
}
