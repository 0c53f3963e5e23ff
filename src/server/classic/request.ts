import type { HonoRequest } from "hono";
import { z } from "zod/v4";
import { requireGraph, type ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { runFields, safeRun } from "../http/guard.js";
import { count, flag, MAX_PAGE, unsupported } from "../http/schema.js";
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
] as const;
export type StreamMode = (typeof STREAM_MODES)[number];

const streamModes = z.preprocess(
  (given) => [given ?? []].flat(),
  z.array(z.enum(STREAM_MODES, { error: ({ input }) => `There is no stream mode ${JSON.stringify(input)} here` })),
);

const runBody = z.strictObject({
  ...runFields,
  assistant_id: z.string(),
  stream_mode: streamModes.default([]),
  stream_subgraphs: z.boolean().nullish(),
  multitask_strategy: z.enum(["reject", "interrupt", "rollback", "enqueue"]).nullish(),
  on_disconnect: z.enum(["cancel", "continue"]).nullish(),
  if_not_exists: z.enum(["reject", "create"]).nullish(),
  // Every stream of a thread can be rejoined, and an answer to an interrupt that is not open is always refused.
  stream_resumable: z.boolean().nullish(),
  strict_resume: z.boolean().nullish(),
  on_completion: unsupported("keep"),
  after_seconds: unsupported(0),
  checkpoint_during: unsupported(true),
  feedback_keys: unsupported([]),
  langsmith_tracer: unsupported(),
  webhook: unsupported(),
});

const statelessBody = runBody.extend({
  checkpoint: unsupported(),
  checkpoint_id: unsupported(),
  on_completion: unsupported("delete"),
  stream_resumable: unsupported(false),
});

export interface ClassicRequest {
  readonly spec: RunSpec;
  readonly modes: readonly StreamMode[];
  readonly subgraphs: boolean;
  readonly cancelOnDisconnect: boolean;
}

export async function readRunRequest(
  request: Request,
  server: ServerContext,
  kind: "thread" | "stateless",
): Promise<ClassicRequest> {
  const schema: typeof runBody | typeof statelessBody = kind === "thread" ? runBody : statelessBody;
  const body = await readBody<z.infer<typeof schema>>(request, schema, server.settings);
  const assistantId = body.assistant_id;
  requireGraph(server, assistantId);
  const run = safeRun(body, server.settings);
  const modes: StreamMode[] = body.stream_mode.length > 0 ? [...new Set(body.stream_mode)] : ["values"];
  const subgraphs = body.stream_subgraphs ?? false;
  // Tokens are always logged: a stop keeps them as the reply, and another client may join to watch them.
  const streamMode = ["messages", ...modes.filter((mode) => !mode.startsWith("messages"))];
  return {
    spec: {
      ...run,
      assistantId,
      config: { ...run.config, metadata: { ...run.config.metadata, ...run.metadata } },
      // The mode "messages" has the tokens of subgraphs, whether or not their other events are asked for.
      stream: { streamMode, subgraphs: subgraphs || modes.includes("messages") },
      strategy: body.multitask_strategy ?? "enqueue",
      extra: { modes, subgraphs },
      createsThread: body.if_not_exists === "create",
    },
    modes,
    subgraphs,
    cancelOnDisconnect: body.on_disconnect === "cancel",
  };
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
  select: z.array(z.enum(RUN_FIELDS)).default([...RUN_FIELDS]),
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
  stream_mode: streamModes.default([]),
  namespace: z.string().optional(),
  checkpoint_id: z.string().optional(),
});

export function readJoinQuery(request: HonoRequest): { cancelOnDisconnect: boolean; modes: StreamMode[] } {
  const query = readQuery(request, joinQuery, "stream_mode");
  return { cancelOnDisconnect: query.cancel_on_disconnect, modes: query.stream_mode };
}

/** A cancel is always answered once it is done, whatever `wait` says. */
const cancelQuery = z.strictObject({ wait: flag, action: z.enum(["interrupt", "rollback"]).default("interrupt") });

export function readCancelAction(request: HonoRequest): "interrupt" | "rollback" {
  return readQuery(request, cancelQuery).action;
}
