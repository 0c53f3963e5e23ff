import { type Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { CheckpointError, type EdgeSaver, newThreadId } from "langgraph-checkpoint-edge";
import { inspectorServer } from "langgraph-checkpoint-edge/inspector/server";
import { previewPrune } from "./prune-preview.js";

/** One visitor's part of a place. */
export interface Place {
  readonly saver: EdgeSaver;
  /** The name of the model, unless it is the scripted one. */
  readonly model: string | undefined;
  /** Kills whatever runs the agent, with no chance to clean up. */
  readonly crash: () => void;
}

const STATUSES = { invalid_argument: 400, invalid_export: 400, thread_not_found: 404, storage_full: 507 } as const;

/** A refusal has the same form as one of `agentServer`. */
export function respondToError(error: Error, c: Context): Response {
  if (error instanceof HTTPException)
    return c.json({ message: error.message || "The request was refused." }, error.status);
  const code = error instanceof CheckpointError ? error.code : "";
  if (code in STATUSES) return c.json({ error: code, message: error.message }, STATUSES[code as keyof typeof STATUSES]);
  console.error(error);
  return c.json({ message: "Something went wrong. Try again." }, 500);
}

/** What the page needs beside LangGraph's API. The page itself, the Durable Object and the Worker all serve it. */
export const routes = new Hono<{ Bindings: Place }>()
  .basePath("/api/:place")
  .get("/inspector", (c) => inspectorServer(c.env.saver).fetch(c.req.raw))
  .get("/model", (c) => c.json(c.env.model ?? null))
  .post("/crash", (c) => {
    c.env.crash();
    return c.body(null, 204);
  })
  .post("/import", async (c) => {
    // Not the id in the file, which may be in use here, and is whatever the file's author chose.
    const threadId = await c.env.saver.importThread(await c.req.blob(), { threadId: newThreadId() });
    return c.json(threadId, 201);
  })
  .get("/threads/:id/export", async (c) => {
    // Read whole, since a stream that fails could no longer change the status.
    const file = await new Response(c.env.saver.exportThread(c.req.param("id"))).arrayBuffer();
    return c.body(file, 200, { "Content-Type": "application/octet-stream", "Content-Disposition": "attachment" });
  })
  .get("/threads/:id/prune/:keep{[0-9]+}", async (c) =>
    c.json(await previewPrune(c.env.saver, c.req.param("id"), Number(c.req.param("keep")))),
  )
  .post("/threads/:id/prune/:keep{[0-9]+}", async (c) =>
    c.json(await c.env.saver.pruneThread(c.req.param("id"), { keepLast: Number(c.req.param("keep")) })),
  )
  .notFound((c) => c.json({ message: "There is no such route." }, 404))
  .onError(respondToError);
