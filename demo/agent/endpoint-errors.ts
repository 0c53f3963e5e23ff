import { ReplyError } from "./replies.js";

const MAX_QUOTE = 300;
/** A shorter key, such as "x", also occurs inside ordinary words. */
const MIN_UNIQUE_KEY = 8;

const ADVICE: Partial<Record<number, string>> = {
  401: "Check the API key.",
  404: "Check the model's name and the base URL, which usually ends in /v1.",
  405: "Check the base URL, which usually ends in /v1.",
  429: "Wait a while, and then resume.",
};

/** What OpenAI's client puts on an error. */
interface Failure extends Error {
  readonly status?: number;
  /** The `error` field of the endpoint's JSON. */
  readonly error?: { readonly message?: unknown } | string;
}

/** A step's error is stored with its checkpoint, and some servers quote the key that they refuse. */
function withoutKey(text: string, key: string): string {
  if (key.length >= MIN_UNIQUE_KEY) return text.replaceAll(key, "[key]");
  return text.replace(/[^\s"'`]*[^\s"'`.,:;]/g, (word) => (word === key ? "[key]" : word));
}

/** Says what went wrong and what to check. The original stays as the cause, which decides whether to retry. */
export function explain(cause: unknown, apiKey: string): Error {
  if (cause instanceof ReplyError) return cause;
  const { status, error, name } = cause as Failure;
  const said = typeof error === "object" ? error?.message : error;
  const quote = typeof said === "string" ? withoutKey(said, apiKey).slice(0, MAX_QUOTE) : "";
  let sentences: (string | undefined)[];
  if (status) sentences = [`The endpoint answered ${status}${quote ? ":" : "."}`, quote, ADVICE[status]];
  else if (error) sentences = ["The endpoint reported an error.", quote];
  else if (name === "SyntaxError") sentences = ["The endpoint sent something that is not JSON."];
  else {
    // A browser does not tell a page which of these it was.
    const cors = "location" in globalThis ? ", and that the endpoint allows this page's origin through CORS" : "";
    sentences = [`The connection to the endpoint failed. Check the base URL and the network${cors}.`];
  }
  return new ReplyError(sentences.filter(Boolean).join(" "), { cause });
}
