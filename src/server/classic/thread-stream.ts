import { z } from "zod/v4";
import {
  changeIdOf,
  follow,
  type FollowOptions,
  lastEventIds,
  logOfEventId,
  type RunEvent,
  type RunInfo,
} from "../../engine/index.js";
import type { Audience } from "../audience/audience.js";
import { shownEvents } from "../audience/events.js";
import { requireThread, type ServerContext, type StoredThread } from "../context.js";
import { followResponse } from "../following.js";
import { readQuery } from "../http/body.js";
import { listOf } from "../http/schema.js";
import type { Frame } from "../http/sse.js";
import type { AddRoute } from "../router.js";
import { isAtWork } from "../runs.js";
import { frameIdOf, holdsInterrupts, RunFrames } from "./frames.js";
import { frameOptionsOf } from "./reading.js";
import { modesOf } from "./run-json.js";

// `threads.joinStream`: all that happens on a thread, in the frames of the classic protocol.

const MODES = ["run_modes", "lifecycle", "state_update"] as const;
type Mode = (typeof MODES)[number];

/** The JS SDK sends both spellings. `after` is where a stream has begun, for a client that loses it before any frame. */
const query = z.strictObject({
  stream_mode: listOf(z.enum(MODES)),
  stream_modes: listOf(z.enum(MODES)),
  after: z.string().optional(),
});

interface Follower {
  readonly modes: ReadonlySet<Mode>;
  /** The id of the last frame that it has. With "" it wants every run that is kept, and without one only what is new. */
  readonly after: string | undefined;
}

function* framesOfEvent(event: RunEvent, frames: RunFrames, { modes, after = "" }: Follower): Generator<Frame> {
  const { id, runId, mode, namespace, data } = event;
  if (modes.has("run_modes")) yield* frames.of(event);
  const isState = mode === "values" && namespace.length === 0 && !holdsInterrupts(data);
  // These come after the run's own frames of the event.
  const own: (Frame | false)[] = [
    isState && modes.has("state_update") && { id: `${id}-8`, event: "state_update", data: { values: data } },
    mode === "end" &&
      hasRuns(modes) && { id: `${id}-9`, event: "metadata", data: { status: "run_done", run_id: runId } },
  ];
  for (const frame of own) if (frame && (frame.id as string) > after) yield frame;
}

function hasRuns(modes: ReadonlySet<Mode>): boolean {
  return modes.has("run_modes") || modes.has("lifecycle");
}

/** Tells other tabs which interrupts a run answers, so that they stop offering them. */
function* beginningOf({ id, extra }: RunInfo, frames: RunFrames): Generator<Frame> {
  yield frames.metadata();
  if (extra?.answered) yield { event: "interrupts", data: { run_id: id, answered: extra.answered } };
}

async function* threadFrames(
  { engine }: ServerContext,
  audience: Audience,
  [{ threadId, head }, earlier]: readonly [StoredThread, readonly RunInfo[]],
  follower: Follower,
  options: FollowOptions,
): AsyncGenerator<Frame[]> {
  const { modes, after } = follower;
  const first = after
    ? logOfEventId(after)
    : after === ""
      ? 0
      : (earlier.findLast(({ phase }) => phase === "ended")?.number ?? 0);
  const past = new Set(earlier.flatMap(({ id, phase }) => (after === undefined && phase === "ended" ? id : [])));
  let current: { readonly runId: string | undefined; readonly frames: RunFrames } | undefined;
  for await (const event of shownEvents(audience, follow(engine, threadId, { ...options, from: first }))) {
    if (event.mode === "change") {
      if (after === undefined && event.id === changeIdOf(head)) continue;
      // At a gap, the SDK reads the thread again.
      const update = modes.has("state_update") && { event: "state_update", data: { values: event.values } };
      yield [update, hasRuns(modes) && { event: "gap", data: {} }].filter((frame) => frame !== false);
    } else if (!past.has(event.runId as string)) {
      const log = logOfEventId(event.id);
      if (current?.runId !== event.runId || !current) {
        const run = (await engine.runs(threadId, log)).find(({ id }) => id === event.runId);
        if (!run) continue;
        current = { runId: run.id, frames: new RunFrames(frameOptionsOf(run, { modes: modesOf(run), after })) };
        if (hasRuns(modes) && !(after && log <= first)) yield [...beginningOf(run, current.frames)];
      }
      const frames = [...framesOfEvent(event, current.frames, follower)];
      if (frames.length > 0) yield frames;
    }
  }
}

export function threadStreamRoute(route: AddRoute, server: ServerContext): void {
  route("GET /threads/:thread/stream", "thread.read", async (call) => {
    const { req, audience, relay } = call;
    const { stream_mode, stream_modes, after: begun } = readQuery(req, query, "stream_mode", "stream_modes");
    const given = [...stream_mode, ...stream_modes];
    const modes = new Set<Mode>(given.length > 0 ? given : ["run_modes"]);
    const thread = await requireThread(server, req.param("thread"));
    const earlier = await server.engine.runs(thread.threadId);
    const position = relay?.isResumed ? undefined : (req.header("Last-Event-ID") ?? begun);
    const last = position === "-" ? "" : frameIdOf(position);
    // A thread that was deleted and begun again numbers its runs from the start.
    const after = last && logOfEventId(last) > (earlier.at(-1)?.number ?? 0) ? "" : last;
    const ended = earlier.findLast(({ phase }) => phase === "ended");
    const start = (after ?? (ended && `${lastEventIds(ended.number)[1]}-9`)) || "-";
    const path = `/threads/${encodeURIComponent(thread.threadId)}/stream`;
    return followResponse(server, call, {
      frames: (signal, onIdle) =>
        threadFrames(server, audience, [thread, earlier], { modes, after }, { signal, onIdle }),
      isBusy: isAtWork(earlier),
      headers: { Location: `${path}?stream_modes=${[...modes].join()}&after=${start}` },
    });
  });
}
