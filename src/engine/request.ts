import { type BaseMessageLike, coerceMessageLikeToMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, END, isCommand } from "@langchain/langgraph/web";
import type { PendingWrite } from "@langchain/langgraph-checkpoint";
import { CheckpointError, invalidArgument, messageOf, quote } from "../base/errors.js";
import { checkpointIdOf, configOf, namespaceOf } from "../langgraph/tuples.js";
import {
  channelKind,
  checkContext,
  fieldNames,
  type Graph,
  hasNode,
  inputWrites,
  isInternalChannel,
  parseInput,
  updateWrites,
} from "../pregel/index.js";
import type { Tuple } from "../threads/index.js";
import type { RunContext } from "./context.js";
import type { StreamOptions } from "./events/events.js";
import type { Breakpoints } from "./state/breakpoints.js";
import { checkWrites, type StateChange } from "./state/caller-writes.js";

/** The part of a config that is plain data. */
export interface StoredConfig extends Pick<RunnableConfig, "configurable" | "tags" | "metadata" | "recursionLimit"> {
  readonly context?: Record<string, unknown> | undefined;
  readonly durability?: "sync" | "async" | "exit" | undefined;
}

/** Where a run starts, if not at the thread's latest checkpoint. */
export interface Position {
  readonly checkpoint_id: string;
  readonly checkpoint_ns?: string | undefined;
  readonly checkpoint_map?: Record<string, string> | undefined;
}

/** What a run is asked to do. It is stored as it is, so these field names are part of the format. */
export interface RunRequest {
  /** New input or a `Command`. With `null` and no answers, the run continues the thread, or regenerates from `from`. */
  readonly input: unknown;
  /** Answers by the ids of their interrupts, and any change to the state that goes with them. */
  readonly answers?: Record<string, unknown> | undefined;
  readonly change?: StateChange | undefined;
  readonly from?: Position | undefined;
  readonly breakpoints?: Breakpoints | undefined;
  /** What new input does to work that an earlier run has left. */
  readonly onUnfinished: "reject" | "abandon" | "supersede";
  /** Whether it is dropped if there is nothing to continue. */
  readonly ifUnfinished?: boolean | undefined;
  /** Whether it continues only with the answers that time and events have brought. */
  readonly isTimed?: boolean | undefined;
  /** What its log has, if it has one. */
  readonly stream?: StreamOptions | undefined;
  /** A served run's config, so that any server can run it. */
  readonly config?: StoredConfig | undefined;
  /** Who started a served run, as the application gave it. */
  readonly user?: unknown;
  /** Whether that user has only answered an interrupt, which is a right of its own. */
  readonly isAnswer?: boolean | undefined;
  /** The stored assistant that it was started with, if any. */
  readonly assistantId?: string | undefined;
  /** The keys of `config.metadata` that its checkpoints are to have. */
  readonly labels?: readonly string[] | undefined;
}

/** Under this key, a served run's `configurable` carries what its checkpoints' metadata is to have. */
export const LABELS_KEY: string = "__edge_labels";

/** Set in the `configurable` of a run whose thread is only in its request's memory. */
export const STATELESS_KEY: string = "__edge_stateless";

/** What is kept of a request once its run has started: what another process needs to go on with it. */
export function lastingPart(request: Partial<RunRequest>): RunRequest {
  const { onUnfinished = "reject", stream, config, user, assistantId, labels, isAnswer } = request;
  return { input: null, onUnfinished, stream, config, user, assistantId, labels, ...(isAnswer && { isAnswer }) };
}

/** What a `Command`, or any other input, asks for. Its `resume` must have answers by id. */
export function actionOf(input: unknown): Pick<RunRequest, "input" | "answers" | "change"> {
  if (!isCommand(input) || input.resume === undefined) return { input: input ?? null };
  const { resume, update, goto } = input as StateChange & { resume: Record<string, unknown> };
  return { input: null, answers: resume, change: { update, goto } };
}

export function positionIn(config: RunnableConfig): Position | undefined {
  const id = checkpointIdOf(config);
  const { checkpoint_ns, checkpoint_map } = config.configurable ?? {};
  return id === undefined ? undefined : { checkpoint_id: id, checkpoint_ns, checkpoint_map };
}

/** Whether a request goes on with the thread's work. Such a request never cancels a run. */
export function continuesWork({ input, answers, from }: RunRequest): boolean {
  return answers !== undefined || (input === null && !from);
}

/** Options that are about a caller's own run, and must not reach another that it finishes or closes. */
const OWN_OPTIONS = /^(runId|version|encoding|streamMode|subgraphs|outputKeys|transformers|interrupt(Before|After))$/;

export function withoutOwnOptions(config: RunnableConfig): RunnableConfig {
  return Object.fromEntries(Object.entries(config).filter(([key]) => !OWN_OPTIONS.test(key)));
}

/** Separates the fields of an input that go to an `UntrackedValue`, which may be a live handle. */
export function splitUntracked(graph: Graph, input: unknown): [tracked: unknown, untracked: object | undefined] {
  const entries = typeof input === "object" && input !== null && !isCommand(input) ? Object.entries(input) : [];
  const untracked = entries.filter(([key]) => channelKind(graph, key) === "untracked");
  if (untracked.length === 0) return [input, undefined];
  return [Object.fromEntries(entries.filter((entry) => !untracked.includes(entry))), Object.fromEntries(untracked)];
}

/** LangGraph would ignore a node or a field that the graph lacks, so a misspelt breakpoint would stop nothing. */
function requireKnownNames(graph: Graph, { input, change, breakpoints, config }: RunRequest): void {
  const { update, goto } = isCommand(input) ? (input as StateChange) : (change ?? {});
  // Only a client's request has a stored config, and the HTTP API spells these differently.
  const [before, after] = config ? ["interrupt_before", "interrupt_after"] : ["interruptBefore", "interruptAfter"];
  const requireNodes = (option: string, names: readonly unknown[], special: string): void => {
    const unknown = names.map(String).find((name) => name !== special && !hasNode(graph, name));
    if (unknown !== undefined)
      throw invalidArgument(`${option} names ${quote(unknown)}, which is not a node of the graph.`);
  };
  requireNodes(
    "goto",
    [goto ?? []].flat().map((to) => (typeof to === "string" ? to : to?.node)),
    END,
  );
  requireNodes(before, [breakpoints?.interruptBefore ?? []].flat(), "*");
  requireNodes(after, [breakpoints?.interruptAfter ?? []].flat(), "*");
  if (channelKind(graph, "__root__")) return;
  if (typeof (update ?? {}) !== "object") throw invalidArgument("update must be an object of channels and values.");
  for (const [field] of Array.isArray(update) ? (update as [string][]) : Object.entries(update ?? {})) {
    if (channelKind(graph, field) && !isInternalChannel(field)) continue;
    throw invalidArgument(`update names ${quote(field)}, which is not in the state.`);
  }
}

/**
 * LangGraph drops the fields that a graph lacks, and some clients always send a few. But if it would drop them all,
 * the user's message would be lost in silence.
 */
export function requireSomeField(values: unknown, known: readonly string[], what: string): void {
  const given = typeof values === "object" && !Array.isArray(values) ? Object.keys(values ?? {}) : [];
  if (given.length === 0 || known.length === 0 || given.some((name) => known.includes(name))) return;
  throw invalidArgument(`The ${what} has only fields that the graph lacks, such as ${quote(given[0] as string)}.`);
}

/** Why LangChain cannot make messages of a value, or `undefined` if it can. */
function coercionFailure(value: unknown): string | undefined {
  try {
    for (const each of [value].flat()) coerceMessageLikeToMessage(each as BaseMessageLike);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** The writes of an input or an update, as the graph's schema parses it. */
async function writesOf(
  graph: Graph,
  { input, change }: RunRequest,
  untracked: object | undefined,
): Promise<PendingWrite[]> {
  const update = isCommand(input) ? input.update : change?.update;
  if (update !== undefined && update !== null) {
    // Parsing changes a Command.
    const command = new Command({ update: update as Record<string, unknown> });
    await parseInput(graph, command);
    return updateWrites(command);
  }
  if (input === null || isCommand(input)) return [];
  const whole = untracked ? { ...(input as object), ...untracked } : input;
  const writes = inputWrites(graph, await parseInput(graph, whole));
  requireSomeField(whole, fieldNames(graph, "input"), "input");
  return writes;
}

/**
 * The one check of a request. It throws if the graph would refuse it on any thread: for a name, by a schema, or as a
 * malformed message. It touches no lock and no store, and resolves to the writes that the request would make.
 */
export async function checkRequest(
  context: RunContext,
  request: RunRequest,
  config: RunnableConfig,
  untracked: object | undefined,
): Promise<PendingWrite[]> {
  const { graph, threadId } = context;
  const { answers } = request;
  if (answers !== undefined && (typeof answers !== "object" || Object.keys(answers ?? {}).length === 0)) {
    throw invalidArgument("Give answers as { [interruptId]: value }, with the ids that status() gives.");
  }
  if ((config.recursionLimit ?? 1) < 1) throw invalidArgument("recursionLimit must be at least 1.");
  const { durability } = config as StoredConfig;
  if (durability && !["sync", "async", "exit"].includes(durability)) {
    throw invalidArgument(`durability must be "sync", "async" or "exit", not ${quote(String(durability))}.`);
  }
  requireKnownNames(graph, request);
  if (!request.ifUnfinished)
    await checkContext(graph, { ...config, configurable: { ...config.configurable, thread_id: threadId } });
  const writes = (await writesOf(graph, request, untracked)).filter(
    ([name]) => channelKind(graph, name) !== "untracked",
  );
  for (const write of writes) {
    const failure = channelKind(graph, write[0]) === "single" ? undefined : coercionFailure(write[1]);
    if (failure === undefined) continue;
    // Only its reducer can tell whether a channel holds messages. Its other errors may depend on the state.
    await checkWrites(context, undefined, [write]).catch((error: unknown) => {
      if (messageOf(error) === failure || error instanceof CheckpointError) throw error;
    });
  }
  return writes;
}

/** The checkpoint that a request forks from. It throws if there is none. */
export async function requireFork({ threads, threadId }: RunContext, from: Position): Promise<Tuple> {
  const config = configOf(threadId, from.checkpoint_ns ?? "", from.checkpoint_id);
  const tuple = await threads.getCheckpoint(threadId, namespaceOf(config), from.checkpoint_id);
  if (tuple) return tuple;
  throw invalidArgument(`It has no checkpoint ${quote(from.checkpoint_id)} to start from. It may have been pruned.`);
}
