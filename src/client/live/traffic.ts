import type { Connection } from "../../link/connection.js";
import { textOf, withText } from "../../link/exchange.js";
import { isEventStream } from "../../link/lasting.js";
import type { Listening } from "./listening.js";

export interface Traffic {
  readonly fetch: Connection["fetch"];
  /** Resolves when the commands that are under way have been answered. */
  readonly answered: () => Promise<unknown>;
}

async function* withoutRun(response: Response, runId: string): AsyncGenerator<string> {
  let pending = "";
  for await (const text of textOf(response)) {
    const frames = (pending + text).split("\n\n");
    pending = frames.pop() as string;
    for (const frame of frames) if (!frame.includes(`\nid: synth:${runId}:`)) yield `${frame}\n\n`;
  }
}

/**
 * Carries one hook's commands and streams. A stream begins with the thread's last run, which would make a hook that has just
 * read the idle thread look busy, and type its last reply again. So that run is left out.
 */
export function threadTraffic(send: Connection["fetch"], endedRuns: Listening["endedRuns"]): Traffic {
  /** It is fixed by a thread's first request, since a later read may be the application's, of a run that the hook lacks. */
  let opened: { readonly thread: string; readonly runId: string | undefined } | undefined;
  let commands: Promise<unknown> = Promise.resolve();
  const fetch: Connection["fetch"] = async (input, init) => {
    const [, thread = "", route] = (typeof input === "string" && /^(.*)\/(commands|stream\/events)$/.exec(input)) || [];
    if (opened?.thread !== thread) opened = { thread, runId: endedRuns.get(thread) };
    const { runId } = opened;
    const sent = send(input, init);
    if (route === "commands") commands = Promise.allSettled([commands, sent]).then(() => {});
    const response = await sent;
    // The hook ends a stream by its signal.
    return runId && isEventStream(response) ? withText(response, withoutRun(response, runId), () => {}) : response;
  };
  return { fetch, answered: () => commands };
}
