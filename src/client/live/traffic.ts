import type { Connection } from "../../link/connection.js";
import { textOf, withText } from "../../link/exchange.js";
import { isEventStream } from "../../link/lasting.js";
import type { Listening } from "./listening.js";
import { type FrameFilter, type Reading, withoutRewinding, withoutRun } from "./replay.js";

export interface Traffic {
  readonly fetch: Connection["fetch"];
  /** Resolves when the commands that are under way have been answered. Each new command replaces this promise. */
  readonly answered: () => Promise<unknown>;
}

async function* filtered(response: Response, filters: readonly FrameFilter[]): AsyncGenerator<string> {
  let pending = "";
  for await (const text of textOf(response)) {
    const frames = (pending + text).split("\n\n");
    pending = frames.pop() as string;
    for (const frame of filters.reduce((left, filter) => left.flatMap(filter), frames)) yield `${frame}\n\n`;
  }
}

async function hasEnded(response: Response): Promise<boolean> {
  const answer = (await response
    .clone()
    .json()
    .catch(() => {})) as { meta?: { has_ended?: boolean } } | undefined;
  return answer?.meta?.has_ended === true;
}

/** Carries one hook's commands and streams. `onEnded` is called if its last command has repeated a run that is over. */
export function threadTraffic(
  send: Connection["fetch"],
  readings: Listening["readings"],
  messagesKey: string,
  onEnded: () => void,
): Traffic {
  /** Only the hook's own reading may leave out a run. A later one may be the application's, of a run that the hook lacks. */
  let opened: { readonly thread: string; readonly first: Reading | undefined } | undefined;
  let commands: Promise<unknown> = Promise.resolve();

  function filtersFor(thread: string): FrameFilter[] {
    const latest = readings.get(thread);
    if (opened?.thread !== thread) opened = { thread, first: latest };
    const { first } = opened;
    return [
      ...(first?.runId && !first.unfinished ? [withoutRun(first.runId)] : []),
      ...(latest?.runId && latest.unfinished ? [withoutRewinding(latest.runId, latest.unfinished, messagesKey)] : []),
    ];
  }

  const fetch: Connection["fetch"] = async (input, init) => {
    const [, thread = "", route] = (typeof input === "string" && /^(.*)\/(commands|stream\/events)$/.exec(input)) || [];
    const filters = filtersFor(thread);
    const sent = send(input, init);
    if (route === "commands") commands = Promise.allSettled([commands, sent]).then(() => {});
    const own = commands;
    const response = await sent;
    if (route === "commands" && (await hasEnded(response)) && commands === own) onEnded();
    if (filters.length === 0 || !isEventStream(response)) return response;
    // The hook ends a stream by its signal.
    return withText(response, filtered(response, filters), () => {});
  };
  return { fetch, answered: () => commands };
}
