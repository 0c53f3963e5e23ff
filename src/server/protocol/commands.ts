import type { CommandResponse, ErrorCode, ErrorResponse } from "@langchain/protocol";
import { z } from "zod/v4";
import { quote } from "../../base/errors.js";
import { isInterruptId } from "../../engine/index.js";
import type { Requester } from "../access.js";
import type { ServerContext } from "../context.js";
import { readBody } from "../http/body.js";
import { badRequest, HttpError, notSupported, publicError } from "../http/errors.js";
import { runFields, safeRun } from "../http/guard.js";
import { fields, parse, unsupported } from "../http/schema.js";
import { idempotencyKeyOf } from "../repeats.js";
import { createRun, type RunSpec } from "../runs.js";
import { seqBefore } from "./event.js";

/** What a command leaves in its run's `extra`, for the run's readers. */
export type RunNotes = {
  /** The interrupts that the run answers. */
  readonly answered?: readonly string[];
  /** Whether the run starts from an earlier checkpoint. */
  readonly forks?: boolean;
};

export const commandSchema = z.strictObject({ id: z.int().min(0), method: z.string(), params: fields.default({}) });

const strategy = z.enum(["reject", "interrupt", "rollback", "enqueue"]).nullish();
const startSchema = z.strictObject({
  assistant_id: z.string(),
  input: runFields.input,
  config: runFields.config,
  context: runFields.context,
  metadata: runFields.metadata,
  multitask_strategy: strategy,
  // The SDK sends this spelling.
  multitaskStrategy: strategy,
  langsmith_tracer: unsupported(),
  // An answer to an interrupt that is not open is always refused, which is what this asks for.
  strict_resume: z.boolean().nullish(),
});

/** An interrupt's id is unique in its thread, so its namespace is not needed. */
const answerSchema = z.strictObject({
  interrupt_id: z.string().min(1),
  response: z.unknown().optional(),
  namespace: z.array(z.string()).nullish(),
});
const respondFields = {
  ...startSchema.pick({ config: true, context: true, metadata: true, strict_resume: true }).shape,
  update: z.unknown().optional(),
  goto: z.unknown().optional(),
};
const respondOneSchema = answerSchema.extend(respondFields);
const respondManySchema = z.strictObject({ ...respondFields, responses: z.array(answerSchema).min(1) });

/** Reads a command as the run that it asks for. */
type Handler = (server: ServerContext, params: Record<string, unknown>) => Omit<RunSpec, "idempotencyKey">;

const start: Handler = (server, params) => {
  const request = parse(startSchema, params);
  const run = safeRun(request, server);
  return {
    ...run,
    assistantId: request.assistant_id,
    stream: { version: "v3" },
    strategy: request.multitask_strategy ?? request.multitaskStrategy ?? "enqueue",
    extra: { forks: run.checkpoint !== undefined } satisfies RunNotes,
    threadMetadata: run.metadata,
    createsThread: true,
  };
};

const respond: Handler = (server, params) => {
  const request = "responses" in params ? parse(respondManySchema, params) : parse(respondOneSchema, params);
  const answers = "responses" in request ? request.responses : [request];
  const resume = Object.fromEntries(answers.map(({ interrupt_id, response }) => [interrupt_id, response ?? null]));
  const answered = Object.keys(resume);
  if (answered.length < answers.length) throw badRequest("input.respond answers the same interrupt twice.");
  // LangGraph would take a map with any other key for one bare answer, and give it to whichever interrupt is open.
  const unknown = answered.find((id) => !isInterruptId(id));
  if (unknown) throw new HttpError(409, "unknown_interrupt", `There is no open interrupt ${quote(unknown)}.`);
  const { config, context, metadata, update, goto } = request;
  return {
    ...safeRun({ config, context, metadata, command: { resume, update, goto } }, server),
    assistantId: undefined,
    stream: { version: "v3" },
    strategy: "enqueue",
  };
};

const HANDLERS = new Map([
  ["run.start", start],
  ["input.respond", respond],
]);

const ERROR_CODES: Readonly<Record<string, ErrorCode>> = {
  forbidden: "permission_denied",
  unsupported: "not_supported",
  unknown_interrupt: "no_such_interrupt",
  thread_not_found: "no_such_run",
  no_such_subscription: "no_such_subscription",
};

export function refusalOf(id: number, { status, code, message }: HttpError): ErrorResponse {
  const error = ERROR_CODES[code] ?? (status < 500 ? "invalid_argument" : "unknown_error");
  return { type: "error", id, error, code, message };
}

/** A refusal has the protocol's body and an HTTP status too, as on every other route. */
export async function answerCommand(
  server: ServerContext,
  requester: Requester,
  threadId: string,
  request: Request,
): Promise<Response> {
  const { id, method, params } = await readBody(request, commandSchema, server.settings);
  try {
    const handler = HANDLERS.get(method);
    if (!handler) throw notSupported(`the command ${quote(method)}`);
    const spec = { ...handler(server, params), idempotencyKey: idempotencyKeyOf(request), reader: "open" } as const;
    const run = await createRun(server, requester, threadId, spec);
    // The client of a repeated command may have had that run's end already, and no stream would give it again.
    const ended = run.phase === "ended" && { has_ended: true };
    const meta = { thread_id: threadId, applied_through_seq: seqBefore(run.number), ...ended };
    return Response.json({ type: "success", id, result: { run_id: run.id }, meta } satisfies CommandResponse);
  } catch (cause) {
    const refusal = publicError(cause, server.settings.onError);
    return Response.json(refusalOf(id, refusal), { status: refusal.status });
  }
}
