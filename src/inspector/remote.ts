import { JSON_READS, type Reader } from "./api.js";

export type Fetch = (url: string) => Promise<Response>;

/** Reads through an `inspectorServer`. */
export function remoteReader(address: URL, fetch: Fetch): Reader {
  const get = async (read: string, query: object): Promise<Response> => {
    const url = new URL(address);
    url.searchParams.set("read", read);
    url.searchParams.set("query", JSON.stringify(query));
    const response = await fetch(url.href);
    if (response.ok) return response;
    const failure = (await response.json().catch(() => undefined)) as { message?: string } | null | undefined;
    throw new Error(failure?.message ?? `The server answered ${response.status}.`);
  };
  const getJson = async (read: string, query: object): Promise<unknown> => {
    const response = await get(read, query);
    if (response.headers.get("content-type")?.includes("json")) return response.json();
    throw new Error(`${address.pathname} is not served by inspectorServer: its answer is not JSON.`);
  };
  const reads = JSON_READS.map((read) => [read, (query: object) => getJson(read, query)]);
  return { ...(Object.fromEntries(reads) as Reader), export: (query) => get("export", query) };
}
