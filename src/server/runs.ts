import { Command, type Send } from "@langchain/langgraph/web";
import { hasCode } from "../base/errors.js";
import {
  actionOf,
  answersById,
  type Breakpoints,
  type Engine,
  type Order,
  type Position,
  type RunInfo,
  type StoredConfig,
  type StreamOptions,
} from "../engine/index.js";
import { forbidden, type Requester } from "./access.js";
import { requireThread } from "./context.js";
import { authorizeRun } from "./run-access.js";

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
export interface RunSpec extends RunFields, Pick<Order, "strategy" | "extra" | "threadMetadata"> {
  readonly assistantId: string;
  readonly stream: StreamOptions;
  /** Whether the run may be the first use of its thread's id. */
  readonly createsThread?: boolean | undefined;
}

/** Resolves once the run is stored, and the run goes on in the background. */
export async function createRun(
  engine: Engine,
  requester: Requester,
  threadId: string,
  spec: RunSpec,
): Promise<RunInfo> {
  const mayCancel = await authorizeRun(engine, requester, threadId, spec);
  if (!spec.createsThread) await requireThread(engine.host.thread(threadId), threadId);
  await requester.admit(threadId, spec);
  return submitRun(engine, requester, threadId, mayCancel ? spec : { ...spec, strategy: "reject" }).catch(
    (error: unknown) => {
      throw !mayCancel && hasCode(error, "thread_busy") ? forbidden("run.cancel") : error;
    },
  );
}

/** As `createRun`, for a run that has been authorized. */
export async function submitRun(
  engine: Engine,
  { user }: Requester,
  threadId: string,
  spec: RunSpec,
): Promise<RunInfo> {
  const {
    assistantId: graph,
    command,
    checkpoint: from,
    breakpoints,
    config,
    stream,
    metadata,
    extra,
    threadMetadata,
  } = spec;
  const resume =
    command?.resume === undefined
      ? undefined
      : await answersById(engine.host.named(threadId, graph), command.resume, from);
  const input = command ? new Command({ ...command, resume } as ConstructorParameters<typeof Command>[0]) : spec.input;
  const request = { ...actionOf(input), from, breakpoints, config, stream, user, onUnfinished: "supersede" } as const;
  // A stream shows an interrupt a moment before its run ends, so an answer may always wait for that.
  const strategy = resume ? "enqueue" : spec.strategy;
  const stored = await engine.submit(threadId, { graph, request, strategy, metadata, extra, threadMetadata }).accepted;
  const { run, incarnation } = stored as NonNullable<typeof stored>;
  return { ...run, threadId, incarnation, stream, metadata, extra };
}

/** A thread's runs as clients see them, newest first. One that was rolled back is gone. */
export async function listRuns(engine: Engine, threadId: string): Promise<RunInfo[]> {
  return (await engine.runs(threadId)).filter(({ outcome }) => outcome !== "rolledBack").reverse();
}

/** The assistant of a run. One that `durableThread` started is known by its graph. */
export async function assistantOf({ host }: Engine, run: RunInfo): Promise<string> {
  if (run.served) return run.graph;
  const head = host.graphs.size > 1 ? await host.thread(run.threadId).threads.readHead(run.threadId) : undefined;
  return host.graphOf(run.threadId, head, run);
}
