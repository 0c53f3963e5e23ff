import { InMemoryStore } from "@langchain/langgraph-checkpoint";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { describe, expect, it } from "vitest";
import { allRows, wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { gate } from "../support/runs.js";
import { refusal, serve } from "../support/server.js";

const naming = (status: number, cause: string) => ({
  status,
  error: expect.any(String),
  message: expect.stringContaining(cause),
});

/** Bodies, CORS, errors and `connection`, with each runtime's own Request and streams. */
export function serverHttpSuite(harness: Harness): void {
  async function setUp(options = {}) {
    const store = await harness.open();
    const expectNothingStored = async () => expect(await allRows(store.backend())).toEqual([]);
    return { ...serve(store.saver(), { store: new InMemoryStore(), ...options }), expectNothingStored };
  }

  describe("a body", () => {
    it("is limited to 10 MiB by default", async () => {
      const { request } = await setUp();
      const padded = (bytes) => "{}".padEnd(bytes);
      expect((await request("POST", "/threads/search", padded(10 * 2 ** 20))).status).toBe(200);
      expect(await refusal(request("POST", "/threads", padded(10 * 2 ** 20 + 1)))).toEqual(
        naming(413, "10485760 bytes"),
      );
    });

    // Firefox cannot send a stream.
    it.runIf("body" in Request.prototype)(
      "is not read past the limit when it has no length, or a false one",
      async () => {
        const { server, expectNothingStored } = await setUp({ maxBodyBytes: 1000 });
        for (const length of [{}, { "content-length": "2" }]) {
          let pulls = 0;
          const body = new ReadableStream({ pull: (out) => (pulls++, out.enqueue(new Uint8Array(100).fill(32))) });
          const init = {
            method: "POST",
            body,
            duplex: "half",
            headers: { "content-type": "application/json", ...length },
          };
          const response = server.fetch(new Request(`${server.connection.apiUrl}/threads`, init));
          expect(await refusal(response)).toEqual(naming(413, "1000 bytes"));
          expect(pulls).toBeLessThan(200);
        }
        await expectNothingStored();
      },
    );

    // A browser drops this header from a request that a script makes.
    const { headers } = new Request("http://server.invalid", { headers: { "content-length": "0" } });
    it.runIf(headers.has("content-length"))(
      "of a refused request is read only if it is known to be short",
      async () => {
        const { server } = await setUp({ maxBodyBytes: 1000, authorize: () => false });
        const bytesRead = async (length, size) => {
          let read = 0;
          const pull = (out) => (read < size ? ((read += 100), out.enqueue(new Uint8Array(100))) : out.close());
          const body = new ReadableStream({ pull }, { highWaterMark: 0 });
          const init = { method: "POST", body, duplex: "half", headers: length ? { "content-length": length } : {} };
          const request = new Request(`${server.connection.apiUrl}/threads/t/history`, init);
          expect((await server.fetch(request)).status).toBe(403);
          return read;
        };
        expect(await bytesRead("1000", 1000)).toBe(1000);
        expect([await bytesRead("1100", 1100), await bytesRead(undefined, Infinity)]).toEqual([0, 0]);
        expect(await bytesRead("2", Infinity)).toBeLessThan(20_000);
      },
    );

    it("must be JSON, so that no form can post it", async () => {
      const { request, expectNothingStored } = await setUp();
      for (const type of [
        "text/plain",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
        "text/plain; application/json",
      ]) {
        for (const path of ["/threads", "/threads/t/copy"]) {
          expect(await refusal(request("POST", path, "{}", { "content-type": type }))).toEqual(
            naming(415, "application/json"),
          );
        }
      }
      expect(await refusal(request("POST", "/threads"))).toEqual(naming(415, "application/json"));
      for (const body of ["", "{", "{}x"])
        expect(await refusal(request("POST", "/threads", body))).toEqual(naming(400, "JSON"));
      for (const body of ["null", "[]", "1"])
        expect(await refusal(request("POST", "/threads", body))).toEqual(naming(422, "object"));
      await expectNothingStored();
    });

    it.each([
      ["nesting", "[".repeat(100_000) + "]".repeat(100_000)],
      ["__proto__", '{ "__proto__": { "polluted": true } }'],
      ["constructor.prototype", '{ "constructor": { "prototype": { "polluted": true } } }'],
    ])("is refused for %s", async (cause, value) => {
      const { request, expectNothingStored } = await setUp();
      expect(await refusal(request("POST", "/threads", `{ "metadata": { "a": ${value} } }`))).toEqual(
        naming(422, cause),
      );
      expect({}.polluted).toBeUndefined();
      await expectNothingStored();
    });

    it("may use those words as ordinary data", async () => {
      const metadata = { constructor: "__proto__", toString: 1, toDict: 2, lc: 1, node: "a", args: [] };
      const { client } = await setUp();
      expect(JSON.stringify((await client.threads.create({ metadata })).metadata)).toBe(JSON.stringify(metadata));
    });
  });

  it("refuses by name what it does not support, and what is over a limit", async () => {
    const { client, expectNothingStored } = await setUp();
    const { assistants, store, threads } = client;
    for (const [cause, call] of [
      ["only a deploy", () => assistants.update("agent", {})],
      ["only a deploy", () => assistants.delete("agent")],
      ["prune", () => threads.prune(["t"])],
      ["patchState", () => threads.patchState("t", {})],
      ["ttl", () => threads.create({ ttl: 5 })],
      ["include", () => threads.get("t", { include: ["ttl"] })],
      ["extract", () => threads.search({ extract: { title: "values.title" } })],
      ["sort_by", () => threads.search({ sortBy: "status" })],
      ["refresh_ttl", () => store.getItem(["a"], "b", { refreshTtl: true })],
      ["ttl", () => store.putItem(["a"], "b", {}, { ttl: 5 })],
      ["if_exists", () => threads.create({ ifExists: "replace" })],
      ["offset", () => threads.search({ offset: -1 })],
      ["1000", () => threads.search({ limit: 1001 })],
      ["1000", () => threads.getHistory("t", { limit: 1001 })],
      ["1000", () => assistants.search({ limit: 1001 })],
      ["1000", () => store.searchItems([], { limit: 1001 })],
      ["1000", () => store.listNamespaces({ limit: 1001 })],
    ]) {
      expect(await refusal(call())).toEqual(naming(422, cause));
    }
    expect(await refusal(threads.create({ metadata: { a: "x".repeat(20_000) } }))).toEqual(naming(413, "metadata"));
    await expectNothingStored();
  });

  it("gives the details of its own failure to onError, and not to the client", async () => {
    const read = () => Promise.reject(new Error("The password is swordfish."));
    const { client, errors } = serve(new EdgeSaver(wrapBackend((await harness.open()).backend(), { read })));
    expect(await refusal(client.threads.search())).toEqual({
      status: 500,
      error: "storage_failed",
      message: "The server could not complete the request.",
    });
    expect(errors).toMatchObject([{ message: expect.stringContaining("swordfish") }]);
  });

  it("rejects a call through `connection` when its signal aborts", async () => {
    const backend = (await harness.open()).backend();
    const slow = gate();
    const read = (request) => slow.pass().then(() => ({ values: [], scans: request.scans.map(() => []) }));
    const { client } = serve(new EdgeSaver(wrapBackend(backend, { read })));
    await expect(client.threads.search({ signal: AbortSignal.abort() })).rejects.toThrow(/abort/i);
    const controller = new AbortController();
    const search = client.threads.search({ signal: controller.signal });
    await slow.reached;
    controller.abort();
    await expect(search).rejects.toThrow(/abort/i);
    slow.open();
  });

  it("keeps apart two servers' answers to the same read at the same time", async () => {
    const [one, two] = [await setUp(), await setUp()];
    await one.client.threads.create({ threadId: "t" });
    const reads = await Promise.allSettled([one, two].map(({ client }) => client.threads.getState("t")));
    expect(reads.map(({ status }) => status)).toEqual(["fulfilled", "rejected"]);
  });
}
