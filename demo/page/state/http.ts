import { Refusal } from "../../chat/refusal.js";

type Failure = Pick<Refusal, "reason" | "message">;

let welcomed: Promise<unknown> | undefined;

function unreachable(): never {
  throw new Refusal("unreachable", "The server cannot be reached.");
}

async function send(url: string, init: RequestInit, retries = 5): Promise<Response> {
  const response = await fetch(url, init).catch(unreachable);
  if (response.ok) return response;
  // This is how `wrangler dev` says that it could not hand a request to the Worker.
  if (response.headers.get("Retry-After") === "0" && retries > 0) return send(url, init, retries - 1);
  const failure = (await response.json().catch(() => undefined)) as Failure | undefined;
  throw new Refusal(failure?.reason ?? "unreachable", failure?.message ?? `The server answered ${response.status}.`);
}

/** Gets the visitor's cookie, one tab at a time: two first requests at once would make two visitors. */
function welcome(): Promise<unknown> {
  const ask = (): Promise<Response> => send("/api/visitor", { method: "POST" });
  welcomed ??= (navigator.locks?.request("visitor", ask) ?? ask()).catch((error: unknown) => {
    welcomed = undefined;
    throw error;
  });
  return welcomed;
}

/** Throws a `Refusal` unless the server agrees. A body is a file, or is sent as JSON. */
export async function request(method: string, url: string, body?: object, signal?: AbortSignal): Promise<Response> {
  await welcome();
  if (body instanceof Blob) return send(url, { method, body, headers: { "Content-Type": "application/octet-stream" } });
  return send(url, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" }, signal });
}

/** Reads server-sent events up to `done`. Resolves to `false` if they end without it. */
export async function readEvents<T>(response: Response, listener: (event: T) => void): Promise<boolean> {
  const reader = (response.body ?? unreachable()).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let finished = false;
  for (;;) {
    const { value } = await reader.read().catch(unreachable);
    if (value === undefined) return finished;
    const events = (rest + value).split("\n\n");
    rest = events.pop() ?? "";
    for (const text of events) {
      const event = JSON.parse(text.slice("data: ".length)) as { type: string } & Failure;
      if (event.type === "error") throw new Refusal(event.reason, event.message);
      if (event.type === "done") finished = true;
      else listener(event as T);
    }
  }
}
