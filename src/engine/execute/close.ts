import { RunControl, START } from "@langchain/langgraph/web";
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointTuple,
  copyCheckpoint,
  DeltaSnapshot,
  type PendingWrite,
  uuid6,
} from "@langchain/langgraph-checkpoint";
import { hasCode, isStoreFailure } from "../../base/errors.js";
import { BEFORE_SUBGRAPH_INPUT } from "../../langgraph/subgraph-memory.js";
import { checkpointIdOf, configOf, loadTuple, namespaceOf } from "../../langgraph/tuples.js";
import {
  asCallerWrites,
  CALLER_TASK,
  checkpointAfter,
  type Graph,
  graphPathOf,
  graphsIn,
  highestVersion,
  inputWrites,
  isTaskResult,
  isTrigger,
} from "../../pregel/index.js";
import { listNamespaces, readLastOf, requireLease } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import { type Draft, stoppedReply, type Words } from "../events/drafts.js";
import { withoutOwnOptions } from "../request.js";
import { chatAmong, chatAwaitingReply, listsOf } from "../state/conversation.js";
import {
  type CallResults,
  closeToolCalls,
  endsInResult,
  noReply,
  separateResults,
  toolResultsIn,
  withoutRefused,
} from "../state/history.js";
import { type Plan, planStep } from "../state/plan.js";
import { type GraphState, onlyWaits } from "../state/status.js";
import type { Step } from "../state/steps.js";
import { isWait } from "../state/waits.js";
import { attempt, type Execution, fenced, isStopped, ownState } from "./attempts.js";

// Closing a graph is one `put`: a checkpoint that triggers no node, and in which every tool call has a result.

interface Closing extends Partial<CallResults> {
  /** The messages that were being streamed. Their words are saved as the reply. */
  readonly drafts?: readonly Draft[] | undefined;
  /** Set if the model has refused the conversation: how many of its last messages are in doubt. */
  readonly refused?: number | undefined;
  /** Whether the graph had come to its end, so that no reply is due. */
  readonly hasEnded?: boolean;
}

/** A checkpoint that has yet to be stored. */
interface ClosingCheckpoint {
  /** The checkpoint that it was made from, whose DeltaChannels it shares unless it has a snapshot. */
  readonly source: CheckpointTuple;
  readonly parent: string | undefined;
  readonly checkpoint: Checkpoint;
  readonly metadata: CheckpointMetadata;
}

/** A copy beside the checkpoint, and not after it, so that a DeltaChannel does not replay its pending writes. */
function siblingOf(source: CheckpointTuple): ClosingCheckpoint {
  const metadata = { step: -1, parents: {}, ...source.metadata, source: "update" } as const;
  const checkpoint = { ...copyCheckpoint(source.checkpoint), id: uuid6(metadata.step), ts: new Date().toISOString() };
  return { source, parent: checkpointIdOf(source.parentConfig), checkpoint, metadata };
}

/** Mends the conversations of a checkpoint, and adds the stopped reply. Resolves to the channels that it has changed. */
async function closeCalls(context: RunContext, closed: ClosingCheckpoint, closing: Closing): Promise<string[]> {
  const { source, checkpoint, metadata } = closed;
  const { refused, drafts = [], hasEnded } = closing;
  const returned = toolResultsIn(source.pendingWrites?.filter(([, channel]) => !isTrigger(channel)));
  const lists = await listsOf(context, source, checkpoint, metadata);
  // If a tool has returned in this step, the step's words came from inside it, although its call is no longer open.
  const hasRunTools =
    toolResultsIn(source.pendingWrites?.filter(([taskId, channel]) => taskId !== CALLER_TASK && !isTrigger(channel)))
      .size > 0;
  const [chat, replying] = [chatAmong(lists), hasRunTools ? undefined : chatAwaitingReply(lists)];
  return lists.flatMap((channel) => {
    const { name, list, isDelta } = channel;
    let mended = closeToolCalls(list, { reason: "cut short", ...closing, returned });
    if (refused !== undefined && channel === chat) {
      mended = separateResults(mended, () => true);
      // A history that needed mending is reason enough for the refusal. Otherwise it was what the model was last sent.
      if (mended === list) mended = withoutRefused(list, refused);
    }
    const reply = channel === replying ? stoppedReply(list, drafts) : [];
    if (reply.length === 0 && endsInResult(mended) && (mended !== list || !hasEnded)) reply.push(noReply());
    if (mended === list && reply.length === 0) return [];
    const whole = [...mended, ...reply];
    checkpoint.channel_values[name] = isDelta ? new DeltaSnapshot(whole) : whole;
    delete metadata.counters_since_delta_snapshot?.[name];
    return name;
  });
}

/** Whether an error is not the fault of the work that is being closed. */
function isFatal(run: Execution, error: unknown): boolean {
  return isStopped(run, error) || isStoreFailure(error) || hasCode(error, "unavailable");
}

async function store(run: Execution, closed: ClosingCheckpoint, changed: readonly string[]): Promise<void> {
  const { saver } = run.context;
  const { source, parent, checkpoint, metadata } = closed;
  const { channel_values: values, channel_versions: versions } = checkpoint;
  const triggers = Object.keys(values).filter(isTrigger);
  for (const channel of triggers) delete values[channel];
  const version = saver.getNextVersion(highestVersion(checkpoint) as number);
  for (const channel of [...triggers, ...changed]) versions[channel] = version;
  const configurable = { ...fenced(run), checkpoint_ns: namespaceOf(source.config), checkpoint_id: parent };
  await saver.put({ configurable }, checkpoint, metadata, versions);
}

/**
 * Closes a graph with the results of its finished tasks, and `input` that no step has used yet. `load` is called for
 * each try, since reducers may change their arguments.
 */
async function closeWithResults<T>(
  run: Execution,
  graph: Graph,
  load: () => Promise<CheckpointTuple>,
  close: (closed: ClosingCheckpoint) => Promise<T>,
  input: (source: CheckpointTuple) => PendingWrite[] = () => [],
): Promise<T> {
  try {
    const source = await load();
    const pendingWrites = [...(source.pendingWrites ?? []), ...asCallerWrites(input(source))];
    const [checkpoint, metadata] = await checkpointAfter(graph, { ...source, pendingWrites }, run.context.saver);
    return await close({ source, parent: source.checkpoint.id, checkpoint, metadata });
  } catch (error) {
    if (isFatal(run, error)) throw error;
    // A reducer or a size limit refuses the writes, which is likely why the run failed. Close it without them.
    return close(siblingOf(await load()));
  }
}

async function closeRoot(run: Execution, root: Step, closing: Closing): Promise<void> {
  const { context } = run;
  const { graph, values, threadId } = context;
  const hasEnded = root.tasks.length + root.stored.writes.length + root.missing.length === 0;
  const unused = root.tasks.some(({ id, name }) => name === START && !root.finished.has(id));
  await closeWithResults(
    run,
    graph,
    () => loadTuple(values, threadId, root.stored),
    async (closed) => {
      const changed = await closeCalls(context, closed, hasEnded ? { answered: closing.answered, hasEnded } : closing);
      if (!hasEnded || changed.length > 0) await store(run, closed, changed);
    },
    ({ checkpoint }) => (unused ? inputWrites(graph, checkpoint.channel_values[START]) : []),
  );
}

/** A channel that has been emptied can still be stored, as empty lists. */
function startsTask([channel, value]: [string, unknown]): boolean {
  return isTrigger(channel) && [value].flat(2).length > 0;
}

/** Closes a subgraph that was left with open tool calls or unused results, and resolves to the checkpoint that does it. */
async function closeSubgraph(run: Execution, last: CheckpointTuple, closing: Closing): Promise<string | undefined> {
  if (!Object.entries(last.checkpoint.channel_values).some(startsTask)) return undefined;
  const { context } = run;
  const close = async (closed: ClosingCheckpoint): Promise<string | undefined> => {
    const changed = await closeCalls(context, closed, closing);
    if (changed.length === 0 && closed.parent !== last.checkpoint.id) return undefined;
    await store(run, closed, changed);
    return closed.checkpoint.id;
  };
  // Without its reducers, only the results of its tools can be kept.
  const hasResults = last.pendingWrites?.some(([, channel]) => isTaskResult(channel));
  const graph = hasResults ? (await graphsIn(context.graph)).get(graphPathOf(namespaceOf(last.config))) : undefined;
  const load = async (): Promise<CheckpointTuple> => (await context.saver.getTuple(last.config)) ?? last;
  return graph ? closeWithResults(run, graph, load, close) : close(siblingOf(last));
}

/** Closes the unfinished subgraphs that have memory of their own, which their next call would continue from. */
async function closeSubgraphs(run: Execution, closing: Closing): Promise<void> {
  const { threads, values, threadId } = run.context;
  const last = await threads.read(threadId, async (snapshot) =>
    readLastOf(snapshot, (await listNamespaces(snapshot)).persistent),
  );
  for (const stored of last ?? []) await closeSubgraph(run, await loadTuple(values, threadId, stored), closing);
}

/**
 * Makes a run close a subgraph when it next calls it. A subgraph can be left unfinished by a run that ends well, since
 * an agent hands a tool's error to its model.
 */
export function closingSubgraphs(run: Execution): Execution {
  const { context, config } = run;
  // A stopped graph may still call this, and must not write under the new token of its cancel.
  const pinned = { ...run, token: run.hold.token };
  const close = async (last: CheckpointTuple): Promise<CheckpointTuple | undefined> => {
    const id = await closeSubgraph(pinned, last, {});
    return id ? context.saver.getTuple(configOf(context.threadId, namespaceOf(last.config), id)) : undefined;
  };
  return { ...run, config: { ...config, configurable: { ...config.configurable, [BEFORE_SUBGRAPH_INPUT]: close } } };
}

/** Resolves to where a fork with new input should start: at a closed copy, if its checkpoint has open tool calls. */
async function closeFork(run: Execution, from: object, closing: Closing): Promise<object> {
  const { context } = run;
  const id = checkpointIdOf({ configurable: from as Record<string, unknown> });
  const tuple = id === undefined ? undefined : await context.saver.getTuple(configOf(context.threadId, "", id));
  if (!tuple) return from;
  const closed = siblingOf(tuple);
  const hasEnded = !Object.entries(tuple.checkpoint.channel_values).some(startsTask);
  const changed = await closeCalls(context, closed, { ...closing, hasEnded });
  if (changed.length === 0) return from;
  await store(run, closed, changed);
  return { checkpoint_id: closed.checkpoint.id };
}

/** Has the graph store input that it has not taken yet. A drained graph checks and stores it, and then runs no node. */
async function storeInput(run: Execution, plan: Plan): Promise<void> {
  const control = new RunControl();
  control.requestDrain();
  const config = { ...withoutOwnOptions(run.config), control };
  const drive: Execution["drive"] = (input, full) => run.context.graph.invoke(input, full);
  const errors: unknown[] = [];
  const onPutError = (error: unknown): void => void errors.push(error);
  await attempt({ ...run, config, drive, onPutError, untracked: undefined }, plan).catch(onPutError);
  for (const error of errors) if (isFatal(run, error)) throw error;
}

/**
 * Ends the graph's work where it stands, keeping its input and the words that it has streamed. Every step of this is
 * safe to repeat after a crash.
 */
export async function closeWork(
  run: Execution,
  found: GraphState,
  words: Words | undefined,
  next?: Closing,
): Promise<void> {
  if (found.plan.start) await storeInput(run, found.plan);
  const { root, plan, head } = found.plan.start ? await ownState(run) : found;
  const isAsking = root?.interrupts.some(({ interrupt }) => !isWait(interrupt));
  const reason = !onlyWaits(root, plan) ? "cut short" : isAsking ? "unanswered" : "waiting";
  const refused = plan.refused ? (plan.sent ?? 1) : undefined;
  const drafts = words?.at === head?.history.latest ? words?.drafts : undefined;
  await closeSubgraphs(run, { reason });
  if (root) await closeRoot(run, root, { ...next, reason, drafts, refused });
}

/** Closes the earlier work that the run's input waits behind. Resolves to the state that the input then meets. */
export async function closeEarlierWork(run: Execution): Promise<GraphState> {
  const { context, hold } = run;
  for (;;) {
    const state = await ownState(run);
    // Without the lease, the plan that was read is another run's.
    requireLease(state.head ?? null, hold.token);
    const [next, ...behind] = state.plan.behind ?? [];
    if (!next) return state;
    const { input, commit, breakpoints, sent } = next;
    const closing = { answered: toolResultsIn(input) };
    await closeWork(run, state, state.plan.words, closing);
    const from = input === null ? next.from : await closeFork(run, next.from, closing);
    const start = { input, from, commit, after: (await context.threads.readHead(context.threadId))?.history.latest };
    await hold.change(
      await planStep(context, { start, answers: [], breakpoints, sent, behind, prior: state.plan.prior }),
    );
  }
}
