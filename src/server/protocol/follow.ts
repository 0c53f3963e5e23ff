import { sleep } from "../../base/backoff.js";
import {
  follow,
  type FollowOptions,
  lastEventIds,
  logOfEventId,
  type RunInfo,
  type ThreadStatus,
} from "../../engine/index.js";
import type { Audience } from "../audience/audience.js";
import { shownEvents } from "../audience/events.js";
import type { ServerContext } from "../context.js";
import { assistantOf } from "../runs.js";
import { changeEvents } from "./change.js";
import type { RunNotes } from "./commands.js";
import type { WireEvent } from "./event.js";
import { Questions } from "./questions.js";
import { RunRenderer, type RunView } from "./render.js";
import { Transcript } from "./transcript.js";

/**
 * `useStream` of @langchain/react 1.1 takes any run's end for that of the run it has sent, and clears `isLoading` on a
 * timer. A queued run must therefore not begin in the same tick.
 */
const QUEUE_GAP_MS = 25;

function isFinished({ phase }: RunInfo): boolean {
  return phase === "ended";
}

/** A replay must not make a client that has just read the state look busy, or ask what has been answered since. */
async function viewOf(
  { engine }: ServerContext,
  threadId: string,
  run: RunInfo | undefined,
  earlier: RunInfo | undefined,
  hasLog: boolean,
): Promise<RunView> {
  const isReplay = earlier !== undefined && isFinished(earlier);
  const status = isReplay || !run ? (await engine.view(threadId)).status : undefined;
  const notes: RunNotes | undefined = run?.extra;
  return {
    graphName: run ? await assistantOf(engine, run) : "root",
    // A client that opens a stream on an idle thread may have just started its last run, but not if that has no log.
    announce:
      !status || (isReplay ? status.state === "idle" && hasLog : ["idle", "running", "crashed"].includes(status.state)),
    // A client that was cut off may still show these.
    answered: (notes?.answered ?? []).filter((id) => !status?.interrupts.some((open) => open.id === id)),
    rewinds: run?.strategy === "rollback" || notes?.forks === true,
    stillOpen: isReplay ? status?.interrupts : undefined,
  };
}

/** The interrupts that a run has closed without saying so: it superseded them, or its answer came by another route. */
async function closedBy(
  { engine }: ServerContext,
  threadId: string,
  end: ThreadStatus,
  questions: Questions,
): Promise<string[]> {
  const closed = questions.outside(end.interrupts);
  if (closed.length === 0 || (end.state !== "failed" && end.state !== "stopped")) return closed;
  // A run that was refused or rolled back leaves them open.
  return questions.outside((await engine.view(threadId)).status.interrupts);
}

/**
 * The protocol events of a thread's current or last run, and then of every later run or other change. Those of one list
 * belong together. `earlier` has the runs that there were when the stream opened.
 */
export async function* threadEvents(
  server: ServerContext,
  audience: Audience,
  threadId: string,
  earlier: readonly RunInfo[],
  options: FollowOptions,
): AsyncGenerator<WireEvent[]> {
  const known = new Map(earlier.map((run) => [run.id as string | undefined, run]));
  const isBusy = !earlier.every(isFinished);
  const transcript = new Transcript();
  const questions = new Questions();
  let renderer: RunRenderer | undefined;
  let endedAt = 0;
  for await (const event of shownEvents(audience, follow(server.engine, threadId, options))) {
    if (event.mode === "change") {
      yield changeEvents(event, transcript, questions);
      endedAt = Date.now();
      continue;
    }
    if (!renderer) {
      const before = known.get(event.runId);
      // The client waits for the run that is about to begin, and would take this one's end for it.
      if (isBusy && before && isFinished(before)) continue;
      const run =
        before ?? (await server.engine.runs(threadId, logOfEventId(event.id))).find(({ id }) => id === event.runId);
      if (run && run.createdAt <= endedAt) await sleep(QUEUE_GAP_MS, options.signal);
      const hasLog = !lastEventIds(logOfEventId(event.id)).includes(event.id);
      renderer = new RunRenderer(await viewOf(server, threadId, run, before, hasLog), transcript, questions);
    }
    yield renderer.render(event, event.mode === "end" ? await closedBy(server, threadId, event.data, questions) : []);
    if (event.mode !== "end") continue;
    renderer = undefined;
    endedAt = Date.now();
  }
}
