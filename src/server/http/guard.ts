import { Send } from "@langchain/langgraph/web";
import { z } from "zod/v4";
import { quote } from "../../base/errors.js";
import { breakpointsIn } from "../../engine/index.js";
import type { ServerContext } from "../context.js";
import type { RunFields as Run } from "../runs.js";
import { badRequest, notSupported } from "./errors.js";
import { isRecord } from "./plain-data.js";
import { fields, parse } from "./schema.js";

// What a client may say about a run. `readBody` has already made sure that it is plain data.

type Fields = Record<string, unknown>;

/** Keys that would give a client LangGraph's internals, or another identity. */
const FORBIDDEN = /^(__(?!edge_|event_streaming_v2$)|langgraph_auth_)/;
/**
 * Keys that the server, LangGraph and LangChain set. They are dropped, not refused, since RemoteGraph forwards its caller's, and the
 * SDK sends a switch of LangChain's server.
 */
const ASSIGNED = /^((thread|run|task|assistant|graph)_id$|thread_ts$|checkpoint_|langgraph_|ls_|__)/;

const id = z.string().min(1);
const target = z.union([id, z.strictObject({ node: id, input: z.unknown().optional(), args: z.unknown().optional() })]);
const nodes = z.union([z.literal("*"), z.array(id)]).nullish();

/** Where a checkpoint is. Clients send back its `thread_id` too, but only the path chooses the thread. */
export const checkpointSchema = z.strictObject({
  thread_id: z.string().nullish(),
  checkpoint_id: id.nullish(),
  checkpoint_ns: z.string().nullish(),
  checkpoint_map: z.record(z.string(), z.string()).nullish(),
});

/** The fields that `safeRun` reads. Spread them into the schema of a route, or pass it the same fields by hand. */
export const runFields = {
  input: z.unknown().optional(),
  command: z
    .strictObject({
      resume: z.unknown().optional(),
      update: z.union([fields, z.array(z.tuple([z.string(), z.unknown()]))]).nullish(),
      goto: z.union([target, z.array(target)]).nullish(),
      // CopilotKit repeats the question beside its answer.
      interruptEvent: z.unknown().optional(),
    })
    .nullish(),
  config: z
    .strictObject({
      configurable: fields.nullish(),
      tags: z.array(z.string()).nullish(),
      metadata: fields.nullish(),
      recursion_limit: z.int().min(1).nullish(),
      recursionLimit: z.int().min(1).nullish(),
    })
    .nullish(),
  context: fields.nullish(),
  metadata: fields.nullish(),
  checkpoint: checkpointSchema.nullish(),
  checkpoint_id: id.nullish(),
  interrupt_before: nodes,
  interrupt_after: nodes,
  durability: z.enum(["sync", "async", "exit"]).nullish(),
};

const forkSchema = z.object({ checkpoint_id: id.nullish() });
const runSchema = z.object(runFields);
type RunFields = z.infer<typeof runSchema>;

/** Leaves out the fields that are null or undefined. */
export function present<T extends object>(object: T): { [K in keyof T]?: NonNullable<T[K]> } {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value != null)) as never;
}

export function isClientKey(key: string): boolean {
  return !ASSIGNED.test(key);
}

function clientKeys(given: Fields | null | undefined, name: string): Fields | undefined {
  if (!given) return undefined;
  const forbidden = Object.keys(given).find((key) => FORBIDDEN.test(key));
  if (forbidden) throw badRequest(`${quote(`${name}.${forbidden}`)} is internal, and a request cannot set it.`);
  return Object.fromEntries(Object.entries(given).filter(([key]) => isClientKey(key)));
}

/** The constructor of Send makes another Send of any `{ node, args }` in its input. */
function holdsSend(value: unknown): boolean {
  if (isRecord(value) && typeof value.node === "string" && "args" in value) return true;
  return typeof value === "object" && value !== null && Object.values(value).some(holdsSend);
}

function safeCommand(
  { resume, update, goto }: NonNullable<RunFields["command"]>,
  { privateFields }: ServerContext,
): Run["command"] {
  privateFields.refuse(update, "command.update");
  const targets = [goto ?? []].flat().map((to) => {
    if (typeof to === "string") return to;
    const input = to.input ?? to.args ?? null;
    privateFields.refuse(input, "command.goto.input");
    if (holdsSend(input))
      throw badRequest("The input of command.goto has a Send ({ node, args }), which is not accepted.");
    return new Send(to.node, input);
  });
  const command = { ...(resume !== undefined && { resume }), ...present({ update, goto: goto && targets }) };
  return Object.keys(command).length > 0 ? command : undefined;
}

function safeCheckpoint({ checkpoint, checkpoint_id, config }: RunFields): Run["checkpoint"] {
  // Protocol v2 forks through the config.
  const forked = parse(forkSchema, config?.configurable ?? {});
  const from = checkpoint?.checkpoint_id ?? checkpoint_id ?? forked.checkpoint_id;
  if (from == null) {
    if (checkpoint?.checkpoint_ns) throw notSupported('"checkpoint.checkpoint_ns" without a checkpoint_id');
    return undefined;
  }
  const { checkpoint_ns, checkpoint_map } = checkpoint ?? {};
  return { checkpoint_id: from, ...present({ checkpoint_ns, checkpoint_map }) };
}

/** Checks the `runFields` of a request, and turns them into their part of a run. It reads no other fields. */
export function safeRun(request: { readonly [K in keyof RunFields]?: unknown }, server: ServerContext): Run {
  const { maxRecursionLimit } = server.settings;
  const run = parse(runSchema, request);
  server.privateFields.refuse(run.input, "input");
  const recursionLimit = run.config?.recursion_limit ?? run.config?.recursionLimit;
  if (recursionLimit != null && recursionLimit > maxRecursionLimit) {
    throw badRequest(`config.recursion_limit is over this server's limit of ${maxRecursionLimit}.`);
  }
  const command = run.command && safeCommand(run.command, server);
  // Some clients send an empty input with every command, or the whole state with an answer.
  const hasInput = isRecord(run.input) ? Object.keys(run.input).length > 0 : run.input != null;
  if (hasInput && command && command.resume === undefined) {
    throw badRequest("A run takes either an input or a command. Put the input in command.update.");
  }
  const config = present({
    configurable: clientKeys(run.config?.configurable, "config.configurable"),
    context: run.context,
    tags: run.config?.tags,
    metadata: clientKeys(run.config?.metadata, "config.metadata"),
    recursionLimit,
    durability: run.durability,
  });
  const parts = {
    input: run.input,
    command,
    checkpoint: safeCheckpoint(run),
    breakpoints: breakpointsIn(
      present({ interruptBefore: run.interrupt_before, interruptAfter: run.interrupt_after }) as object,
    ),
    metadata: clientKeys(run.metadata, "metadata"),
  };
  return { ...present(parts), config };
}
