import { exclusively } from "./locks.js";
import { refusalOf } from "./refusals.js";

let welcomed: Promise<unknown> | undefined;

/** Throws a `Refusal` unless the server agrees. */
export async function agreed(sent: Promise<Response>): Promise<Response> {
  const response = await sent;
  if (!response.ok) throw await refusalOf(response);
  return response;
}

async function send(url: string, init: RequestInit, retries = 5): Promise<Response> {
  const response = await fetch(url, init);
  // This is how `wrangler dev` says that it could not hand a request to the Worker.
  return response.headers.get("Retry-After") === "0" && retries > 0 ? send(url, init, retries - 1) : response;
}

/** Gets the visitor's cookie, one tab at a time: two first requests at once would make two visitors. */
export function welcome(): Promise<unknown> {
  welcomed ??= exclusively("visitor", () => agreed(send("/api/visitor", { method: "POST" }))).catch(
    (error: unknown) => {
      welcomed = undefined;
      throw error;
    },
  );
  return welcomed;
}

export async function fetchAsVisitor(url: string, init: RequestInit): Promise<Response> {
  await welcome();
  return send(url, init);
}
