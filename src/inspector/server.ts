import { CheckpointError, type CheckpointErrorCode, invalidArgument } from "../base/errors.js";
import type { EdgeSaver } from "../langgraph/saver.js";
import { JSON_READS, type Reader } from "./api.js";
import { saverReader } from "./read/reader.js";

export interface InspectorServer {
  /** Answers an inspector, at whatever path. */
  readonly fetch: (request: Request) => Promise<Response>;
}

const HEADERS = { "cache-control": "no-store", "x-content-type-options": "nosniff" };
const FILE_HEADERS = { ...HEADERS, "content-type": "application/octet-stream", "content-disposition": "attachment" };
const STATUSES: Partial<Record<CheckpointErrorCode, number>> = { invalid_argument: 400, thread_not_found: 404 };

function queryOf(text: string | null): never {
  try {
    return Object(JSON.parse(text ?? "{}")) as never;
  } catch {
    throw invalidArgument("The query is not JSON.");
  }
}

async function answer(reader: Reader, { searchParams }: URL): Promise<Response> {
  const [name, query] = [searchParams.get("read"), queryOf(searchParams.get("query"))];
  if (name === "export") return new Response((await reader.export(query)).body, { headers: FILE_HEADERS });
  const read = JSON_READS.find((each) => each === name);
  if (!read) throw invalidArgument("This address serves an inspector. Pass it to inspect() in a page.");
  return Response.json(await reader[read](query), { headers: HEADERS });
}

/**
 * Lets `inspect(url, element)` show a saver that is on a server. It only reads, but it reads everything, private fields
 * included, and it authenticates nobody: check the request first.
 *
 * @example
 * if (await isAdmin(request)) return inspectorServer(new D1Saver(env.DB, { scope: customerId })).fetch(request);
 */
export function inspectorServer(saver: EdgeSaver): InspectorServer {
  const reader = saverReader(saver, "The argument of inspectorServer");
  return {
    async fetch(request) {
      if (request.method !== "GET") {
        return Response.json({ message: "An inspector only reads." }, { status: 405, headers: { allow: "GET" } });
      }
      return answer(reader, new URL(request.url)).catch((error: unknown) => {
        if (!(error instanceof CheckpointError)) throw error;
        return Response.json({ message: error.message }, { status: STATUSES[error.code] ?? 500, headers: HEADERS });
      });
    },
  };
}
