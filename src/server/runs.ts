import type { Send } from "@langchain/langgraph/web";
import { hasCode, quote } from "../base/errors.js";
import {
  type Breakpoints,
  type Engine,
  KeyTakenError,
  type Order,
  type Position,
  type RunInfo,
  type RunKey,
  type StoredConfig,
  type StreamOptions,
} from "../engine/index.js";
import { forbidden, type Requester } from "./access.js";
import { requireThread, type ServerContext, type StoredThread } from "./context.js";
import { HttpError } from "./http/errors.js";
import { earlierRun, keyOf } from "./repeats.js";
import { authorizeRun } from "./run-access.js";
import { orderOf, type RunTarget, targetOf } from "./run-order.js";
import { type Delay, delayedRuns, delayRun } from "./schedules/delayed.js";
import { requireStorable } from "./schedules/stored.js";

// What both protocols say of a run, in the engine's terms.

/** The part of a run that both protocols read in the same way, validated and safe. */
export interface RunFields {
  /** With neither input nor command, the run continues the thread, or regenerates from `checkpoint`. */
  readonly input?: unknown;
  /** `resume` is one answer, or answers by id. */
  readonly command?:
    | {
        readonly resume?: unknown;
        readonly update?: unknown;
        readonly goto?: string | Send | (string | Send)[] | undefined;
      }
    | undefined;
  readonly checkpoint?: Position | undefined;
  readonly breakpoints?: Breakpoints | undefined;
  readonly config: StoredConfig;
  readonly metadata?: Record<string, unknown> | undefined;
}

/** A run as a client asked for it. */
export interface RunSpec extends RunFields, Pick<Order, "strategy" | "extra" | "threadMetadata" | "reader"> {
  /** Without one, the run has the thread's. */
  readonly assistantId: string | undefined;
  readonly idempotencyKey: string | undefined;
  readonly stream: StreamOptions;
  readonly delay?: Delay | undefined;
  /** Whether the run may be the first use of its thread's id. */
  readonly createsThread?: boolean | undefined;
}

interface Lookup {
  readonly thread: StoredThread | undefined;
  readonly key: RunKey | undefined;
  /** The run that an earlier copy of the request has started. */
  readonly earlier: RunInfo | undefined;
}

/**
 * Asks the application about a run, and resolves to the function that stores it. A repeated request gets its earlier run.
 * With `checks`, an input that the graph would refuse is refused now.
 */
export async function prepareRun(
  server: ServerContext,
  requester: Requester,
  threadId: string,
  spec: RunSpec,
  checks: boolean = false,
): Promise<() => Promise<RunInfo>> {
  const { engine } = server;
  const { user } = requester;
  const target = targetOf(server, threadId, spec);
  const mayCancel = await authorizeRun(server, requester, target, spec);
  const lookUp = async (found: RunTarget): Promise<Lookup> => {
    const thread = await found.thread();
    const key = keyOf(spec, user, thread);
    return { thread, key, earlier: key && thread && (await earlierRun(server, thread, key, spec)) };
  };
  const first = await lookUp(target);
  const { earlier } = first;
  if (earlier) return async () => earlier;
  const assistant = await target.assistant();
  if (spec.delay) requireStorable(server, assistant, spec);
  await requester.admit(threadId, assistant, spec.input);

  const allowed: RunSpec = mayCancel ? spec : { ...spec, strategy: "reject" };
  const order = async ({ thread, key }: Lookup): Promise<Order> => ({
    ...(await orderOf(server, { engine, threadId, thread, assistant, user }, allowed)),
    key,
  });
  const store = async (found: Lookup): Promise<RunInfo> => {
    try {
      const ordered = await order(found);
      return await (spec.delay
        ? delayRun(engine, threadId, ordered, spec.delay)
        : submitRun(engine, threadId, ordered));
    } catch (error) {
      // A copy of the request may have arrived at the same moment, and be the reason why this one is refused.
      const now =
        found.key &&
        hasCode(error, "conflict", "thread_busy", "unknown_interrupt") &&
        (await lookUp(targetOf(server, threadId, spec)));
      if (now && now.earlier) return now.earlier;
      if (now && error instanceof KeyTakenError) return store(now);
      throw !mayCancel && hasCode(error, "thread_busy") ? forbidden("run.cancel") : error;
    }
  };
  if (checks || spec.delay) await engine.check(threadId, await order(first));
  return () => store(first);
}

/** Resolves once the run is stored, and the run goes on in the background. */
export async function createRun(
  server: ServerContext,
  requester: Requester,
  threadId: string,
  spec: RunSpec,
): Promise<RunInfo> {
  return (await prepareRun(server, requester, threadId, spec))();
}

export async function submitRun(engine: Engine, threadId: string, order: Order): Promise<RunInfo> {
  const { request, metadata, extra } = order;
  const stored = await engine.submit(threadId, order).accepted;
  const { run, incarnation } = stored as NonNullable<typeof stored>;
  return { ...run, threadId, incarnation, stream: request.stream, assistantId: request.assistantId, metadata, extra };
}

/** A thread's runs as clients see them, newest first. One that was rolled back is gone. */
export async function listRuns(engine: Engine, threadId: string): Promise<RunInfo[]> {
  const { runs, schedules } = await engine.runsAndSchedules(threadId);
  return [...runs, ...delayedRuns(schedules)]
    .filter(({ outcome, isDeleted }) => outcome !== "rolledBack" && !isDeleted)
    .reverse();
}

/** Whether a run is at work, or is about to be. */
export function isAtWork(runs: readonly RunInfo[]): boolean {
  return runs.some(({ phase }) => phase !== "ended") && !runs.some(({ phase }) => phase === "waiting");
}

export function noRun(runId: string): HttpError {
  return new HttpError(404, "run_not_found", `There is no run ${quote(runId)} in this thread.`);
}

export async function requireRun(server: ServerContext, threadId: string, runId: string): Promise<RunInfo> {
  const run = (await listRuns(server.engine, threadId)).find(({ id }) => id === runId);
  if (run) return run;
  await requireThread(server, threadId);
  throw noRun(runId);
}

/** The assistant of a run. One that `durableThread` started is known by its graph. */
export async function assistantOf({ host }: Engine, run: RunInfo): Promise<string> {
  if (run.served) return run.assistantId ?? run.graph;
  const head = host.graphs.size > 1 ? await host.thread(run.threadId).threads.readHead(run.threadId) : undefined;
  return host.graphOf(run.threadId, head, run);
}
