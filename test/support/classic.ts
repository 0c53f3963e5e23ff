// What the tests of the classic run routes share.
import { MessageTupleManager, StreamManager } from "@langchain/langgraph-sdk/ui";
import { expect, onTestFinished } from "vitest";
import type { Harness, TestStore } from "./harness.js";
import { expireLease, mortal, PATIENT, THREAD, withoutLocks } from "./runs.js";
import { serve, transcript, userInput } from "./server.js";

export const CHAT_MODES = ["values", "messages-tuple"];

/** A server, with short ways to use the one thread of a test. */
export function chatServer(saver, options = {}) {
  const served = serve(saver, options);
  const { runs, threads } = served.client;
  const payload = (text, more) => ({ input: text === null ? null : userInput(text), ifNotExists: "create", ...more });
  return {
    ...served,
    runs,
    start: async (text, more = {}) => (await runs.create(THREAD, "agent", payload(text, more))).run_id,
    stream: (text, more = {}) => runs.stream(THREAD, "agent", payload(text, { streamMode: CHAT_MODES, ...more })),
    wait: (text, more = {}) => runs.wait(THREAD, "agent", payload(text, more)),
    join: (runId, more = {}) => runs.joinStream(THREAD, runId, { streamMode: CHAT_MODES, ...more }),
    statusOf: async (runId) => (await runs.get(THREAD, runId)).status,
    statuses: async () => (await runs.list(THREAD)).map(({ status }) => status).reverse(),
    saved: async () => transcript((await threads.getState(THREAD)).values),
    /** Starts a run, and resolves once it has streamed the words before `word` and waits there. */
    async startUntil(text, word, more = {}) {
      const gate = served.hold(word);
      onTestFinished(gate.open);
      const runId = await this.start(text, more);
      await gate.reached;
      return { runId, open: gate.open };
    },
  };
}

/** Runs a group of tests with the adapter's own locks, if it has any, and with leases. */
export const COORDINATIONS: [string, (store: TestStore) => unknown][] = [
  ["as the adapter is", (store) => store.saver()],
  ["with leases", (store) => withoutLocks(store.backend())],
];

/** A server whose process can die. `crash` also lets its lease run out. */
export function mortalServer(store: TestStore, options = {}) {
  const victim = mortal(store);
  const crash = async (): Promise<void> => {
    victim.die();
    await expireLease(store.saver());
  };
  return { ...chatServer(victim.saver, options), crash };
}

export async function oneServer(harness: Harness, options = {}) {
  const store = await harness.open();
  return { store, ...chatServer(store.saver(), options) };
}

export function tokensOf(frames): string {
  return frames.flatMap(({ event, data }) => (event.split("|")[0] === "messages" ? data[0].content : [])).join("");
}

/** Reads a stream in the background. */
export function reading(stream) {
  const frames = [];
  const done = (async () => {
    for await (const frame of stream) frames.push(frame);
    return frames;
  })();
  done.catch(() => {});
  return { frames, done, until: (text) => expect.poll(() => tokensOf(frames), PATIENT).toContain(text) };
}

/** Feeds frames to the engine of the classic `useStream`. The result has each transcript that it showed, in order. */
export async function shownBy(frames): Promise<string[][]> {
  const engine = new StreamManager(new MessageTupleManager(), { throttle: false });
  const shown = [];
  engine.subscribe(() => shown.push(transcript(engine.values)));
  await engine.start(
    async () =>
      (async function* () {
        yield* structuredClone(frames);
      })(),
    {
      getMessages: (values) => values.messages ?? [],
      setMessages: (values, messages) => ({ ...values, messages }),
      initialValues: {},
      callbacks: {},
      onSuccess: () => undefined,
      onError: () => {},
    },
  );
  return shown;
}
