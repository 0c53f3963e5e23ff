import { MemoryBackend } from "../../backend/memory.js";
import { uniqueId } from "../../base/clock.js";
import type { Engine, RunEvent, RunInfo } from "../../engine/index.js";
import type { Requester } from "../access.js";
import { type ServerContext, statelessEngine } from "../context.js";
import { badRequest } from "../http/errors.js";
import { eventStream } from "../http/sse.js";
import { newThreadId } from "../repeats.js";
import type { AddRoute } from "../router.js";
import { authorizeRun } from "../run-access.js";
import { orderOf, targetOf } from "../run-order.js";
import { prepareRun, type RunSpec, submitRun } from "../runs.js";
import { type Event, framesOf } from "./frames.js";
import { eventsFor, frameOptionsOf } from "./reading.js";
import { readBatchRequest, readRunRequest } from "./request.js";
import { resultResponse } from "./result.js";
import { pathOf, runJson } from "./run-json.js";

// The runs whose requests name no thread.

/** A stateless run's stream cannot be rejoined. */
async function* withoutIds(events: AsyncIterable<RunEvent>): AsyncGenerator<Event> {
  for await (const { id: _, ...event } of events) yield event;
}

function requireInput({ input, command }: RunSpec): void {
  if (command?.resume !== undefined) throw badRequest("A run with no thread has no interrupt for command.resume.");
  if (input === undefined && !command) throw badRequest("A run with no thread needs an input.");
}

export function threadlessRoutes(route: AddRoute, server: ServerContext): void {
  const { engine, settings } = server;

  /** Each run gets a new thread, where its result can be read. None is stored unless all are allowed and valid. */
  async function startInBackground(requester: Requester, specs: readonly RunSpec[]): Promise<RunInfo[]> {
    specs.forEach(requireInput);
    const starts: (() => Promise<RunInfo>)[] = [];
    for (const [i, spec] of specs.entries()) {
      const threadId = await newThreadId(spec, requester.user, i);
      starts.push(await prepareRun(server, requester, threadId, { ...spec, createsThread: true }, specs.length > 1));
    }
    return Promise.all(starts.map((start) => start()));
  }

  /** A stateless run has a store of its own in memory, so neither a disconnect nor a crash can leave anything behind. */
  async function startStateless(requester: Requester, spec: RunSpec): Promise<[Engine, RunInfo]> {
    // Only a stored run can be found again by its key, or start later.
    if (spec.idempotencyKey || spec.delay)
      return [engine, ...((await startInBackground(requester, [spec])) as [RunInfo])];
    requireInput(spec);
    const target = targetOf(server, undefined, spec);
    await authorizeRun(server, requester, target, spec);
    const assistant = await target.assistant();
    await requester.admit(undefined, assistant, spec.input);
    const scratch = statelessEngine(server, server.core.twin(new MemoryBackend()));
    const placed = { engine: scratch, threadId: uniqueId(), thread: undefined, assistant, user: requester.user };
    return [scratch, await submitRun(scratch, placed.threadId, await orderOf(server, placed, spec))];
  }

  route("POST /runs", "asks", async ({ req, requester, audience }) => {
    const { spec } = await readRunRequest(req.raw, server, "background");
    const [run] = (await startInBackground(requester, [spec])) as [RunInfo];
    return audience.response(await runJson(engine, run, spec.input), { "Content-Location": pathOf(run) });
  });

  route("POST /runs/batch", "asks", async ({ req, requester, audience }) => {
    const specs = await readBatchRequest(req.raw, server);
    const runs = await startInBackground(requester, specs);
    return audience.response(await Promise.all(runs.map((run, i) => runJson(engine, run, specs[i]?.input))));
  });

  route("POST /runs/:reply{(?:stream|wait)}", "asks", async ({ req, requester, audience }) => {
    const request = await readRunRequest(req.raw, server, "stateless");
    const { spec, cancelOnDisconnect } = request;
    const [runner, run] = await startStateless(requester, spec);
    const options = {
      headers: { "Content-Location": `/runs/${run.id}` },
      onError: settings.onError,
      json: audience.sender().json,
    };
    const forResult = req.param("reply") === "wait";
    const events = (signal: AbortSignal): AsyncIterable<Event> =>
      withoutIds(eventsFor(runner, audience, run, { cancelOnDisconnect, signal, forResult }));
    if (forResult) return resultResponse(req.raw, events, options);
    return eventStream(req.raw, (signal) => framesOf(events(signal), frameOptionsOf(run, request)), options);
  });
}
