import type { HonoRequest } from "hono";
import { z } from "zod/v4";
import type { ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { badRequest } from "../http/errors.js";
import { runFields, safeRun } from "../http/guard.js";
import { isRecord } from "../http/plain-data.js";
import { count, flag, listOf, MAX_PAGE, parse, unsupported } from "../http/schema.js";
import { idempotencyKeyOf } from "../repeats.js";
import type { RunSpec } from "../runs.js";

const STREAM_MODES = [
  "values",
  "updates",
  "messages",
  "messages-tuple",
  "custom",
  "debug",
  "tasks",
  "checkpoints",
  "tools",
  "events",
  "lifecycle",
] as const;
export type StreamMode = (typeof STREAM_MODES)[number];

const MAX_BATCH = 100;
const MAX_DELAY_SECONDS = 100 * 365 * 86_400;

const streamModes = listOf(
  z.enum(STREAM_MODES, { error: ({ input }) => `There is no stream mode ${JSON.stringify(input)} here` }),
);

const runBody = z.strictObject({
  ...runFields,
  assistant_id: z.string(),
  stream_mode: streamModes,
  stream_subgraphs: z.boolean().nullish(),
  multitask_strategy: z.enum(["reject", "interrupt", "rollback", "enqueue"]).nullish(),
  on_disconnect: z.enum(["cancel", "continue"]).nullish(),
  if_not_exists: z.enum(["reject", "create"]).nullish(),
  // Every stream of a thread can be rejoined, and an answer to an interrupt that is not open is always refused.
  stream_resumable: z.boolean().nullish(),
  strict_resume: z.boolean().nullish(),
  // The Python SDK sends this, although only a client can act on it.
  raise_error: z.boolean().nullish(),
  on_completion: unsupported("keep"),
  after_seconds: z.number().min(0).max(MAX_DELAY_SECONDS).nullish(),
  checkpoint_during: unsupported(true),
  feedback_keys: unsupported([]),
  langsmith_tracer: unsupported(),
  webhook: unsupported(),
});

const backgroundBody = runBody.extend({ checkpoint: unsupported(), checkpoint_id: unsupported() });
const statelessBody = backgroundBody.extend({
  on_completion: unsupported("delete"),
  stream_resumable: unsupported(false),
});
/** What a cron says of each of its runs. */
export const cronRunBody = runBody.omit({
  command: true,
  checkpoint: true,
  checkpoint_id: true,
  after_seconds: true,
  on_disconnect: true,
  if_not_exists: true,
  on_completion: true,
});
const BODIES = { thread: runBody, background: backgroundBody, stateless: statelessBody };
type Body = z.infer<(typeof BODIES)[keyof typeof BODIES]>;

/** In a batch, the JS SDK sends each run's options as its caller has spelt them. */
function inSnakeCase(run: unknown): unknown {
  if (!isRecord(run)) return run;
  const fields = Object.entries(run).filter(([key]) => key !== "signal");
  return Object.fromEntries(fields.map(([key, value]) => [key.replace(/[A-Z]/g, "_$&").toLowerCase(), value]));
}

const batchBody = z.array(z.preprocess(inSnakeCase, backgroundBody)).min(1).max(MAX_BATCH);

export interface ClassicRequest {
  readonly spec: RunSpec;
  readonly modes: readonly StreamMode[];
  readonly cancelOnDisconnect: boolean;
}

function requestOf(body: Body, server: ServerContext, idempotencyKey: string | undefined): ClassicRequest {
  const run = safeRun(body, server);
  const { after_seconds, ...later } = body;
  if (after_seconds && run.command?.resume !== undefined) throw badRequest("An answer cannot have after_seconds.");
  const modes: StreamMode[] = body.stream_mode.length > 0 ? [...new Set(body.stream_mode)] : ["values"];
  const subgraphs = body.stream_subgraphs ?? false;
  // Tokens are always logged: a stop keeps them as the reply, and another client may join to watch them.
  const streamMode = ["messages", ...modes.filter((mode) => !mode.startsWith("messages"))].map((mode) =>
    mode === "lifecycle" ? "tasks" : mode,
  );
  // These modes tell of subgraphs, whether or not their other events are asked for.
  const logsSubgraphs = subgraphs || modes.includes("messages") || modes.includes("lifecycle");
  return {
    spec: {
      ...run,
      assistantId: body.assistant_id,
      idempotencyKey,
      stream: { streamMode, subgraphs: logsSubgraphs },
      strategy: body.multitask_strategy ?? "enqueue",
      extra: { modes, ...(subgraphs && { subgraphs }) },
      delay: after_seconds ? { ms: Math.ceil(1000 * after_seconds), body: later } : undefined,
      createsThread: body.if_not_exists === "create",
    },
    modes,
    cancelOnDisconnect: body.on_disconnect === "cancel",
  };
}

/** The run that a schedule's stored request asks for. */
export function specOfBody(body: unknown, server: ServerContext): RunSpec {
  return requestOf(parse(runBody, body), server, undefined).spec;
}

export async function readRunRequest(
  request: Request,
  server: ServerContext,
  kind: keyof typeof BODIES,
): Promise<ClassicRequest> {
  return requestOf(await readBody<Body>(request, BODIES[kind], server.settings), server, idempotencyKeyOf(request));
}

export async function readBatchRequest(request: Request, server: ServerContext): Promise<RunSpec[]> {
  const key = idempotencyKeyOf(request);
  return (await readBody(request, batchBody, server.settings)).map((body) => requestOf(body, server, key).spec);
}

const RUN_FIELDS = [
  "run_id",
  "thread_id",
  "assistant_id",
  "created_at",
  "updated_at",
  "status",
  "metadata",
  "kwargs",
  "multitask_strategy",
] as const;

const listQuery = z.strictObject({
  limit: count(1, MAX_PAGE, 10),
  offset: count(0, Number.MAX_SAFE_INTEGER, 0),
  status: z.enum(["pending", "running", "success", "error", "interrupted", "timeout"]).optional(),
  select: listOf(z.enum(RUN_FIELDS)).transform((fields) => (fields.length > 0 ? fields : [...RUN_FIELDS])),
});

export function readListQuery(request: HonoRequest): {
  limit: number;
  offset: number;
  status?: string | undefined;
  select: (typeof RUN_FIELDS)[number][];
} {
  return readQuery(request, listQuery, "select");
}

/** The SDK filters by namespace itself, and accepts the whole run in place of the part after a checkpoint. */
const joinQuery = z.strictObject({
  cancel_on_disconnect: flag,
  stream_mode: streamModes,
  namespace: z.string().optional(),
  checkpoint_id: z.string().optional(),
});

export function readJoinQuery(request: HonoRequest): { cancelOnDisconnect: boolean; modes: StreamMode[] } {
  const query = readQuery(request, joinQuery, "stream_mode");
  return { cancelOnDisconnect: query.cancel_on_disconnect, modes: query.stream_mode };
}
