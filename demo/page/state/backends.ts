import { Client } from "@langchain/langgraph-sdk";
import type { EdgeSaver } from "langgraph-checkpoint-edge";
import { connect } from "langgraph-checkpoint-edge/client";
import { agreed, fetchAsVisitor, welcome } from "./http.js";
import type { Place } from "./places.js";
import { OUTAGES, refusalOf } from "./refusals.js";

type Connection = ReturnType<typeof connect>;

/** The page's way to one place. */
export interface Backend {
  readonly connection: Connection;
  readonly client: Client;
  /** Calls one of the demo's own routes. */
  readonly request: (method: string, path: string, body?: Blob) => Promise<Response>;
  /** What to give the inspector. */
  readonly inspected: EdgeSaver | string;
}

const backends = new Map<Place, Promise<Backend>>();

/** The hook would keep only the text of a refused command, and not its code. */
function withRefusals(connection: Connection): Connection {
  const fetch: Connection["fetch"] = async (url, init) => {
    const response = await connection.fetch(url, init);
    const isRefused =
      typeof url === "string" && url.endsWith("/commands") && !response.ok && !OUTAGES.includes(response.status);
    if (isRefused) throw await refusalOf(response);
    return response;
  };
  return { ...connection, fetch };
}

async function open(place: Place): Promise<Backend> {
  const base = `/api/${place}`;
  // LangGraph loads only for the mode that runs it here.
  const local = place === "browser" ? await import("./in-browser.js") : undefined;
  // Each request waits for the cookie. If that fails for want of a server, so does the request, which is then repeated.
  const headers = (): Promise<Record<string, string>> =>
    welcome().then(
      () => ({}),
      () => ({}),
    );
  const connection = local?.server.connection ?? connect(`${base}/agent`, { headers });
  const send = local?.answer ?? fetchAsVisitor;
  return {
    connection: withRefusals(connection),
    // A copy must not be made twice, and the page tries a read again by itself.
    client: new Client({ ...connection, callerOptions: { ...connection.callerOptions, maxRetries: 0 } }),
    request: (method, path, body) => agreed(send(`${base}/${path}`, { method, body })),
    inspected: local?.saver ?? `${base}/inspector`,
  };
}

export function backendAt(place: Place): Promise<Backend> {
  const backend = backends.get(place) ?? open(place);
  backends.set(place, backend);
  return backend;
}
