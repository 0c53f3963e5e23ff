import { sleep } from "../../base/backoff.js";
import { type Client, type Controller, type Interrupt, type Message, show, type ThreadEvent } from "./controller.js";

/** The hook adds other spellings to the keys of an approval, so its own copy of an unchanged value is worth keeping. */
function covers(shown: unknown, stored: unknown): boolean {
  if (Object(shown) !== shown || Object(stored) !== stored) return shown === stored;
  if (Array.isArray(stored) && stored.length !== (shown as unknown[]).length) return false;
  return Object.entries(stored as object).every(([key, value]) =>
    covers((shown as Record<string, unknown>)[key], value),
  );
}

/** Whether a state's latest message from a user is one that the hook does not show yet. */
function hasNewTurn(stored: unknown, shown: readonly Message[]): boolean {
  const latest = Array.isArray(stored) && (stored as (Message | null)[]).findLast((each) => each?.type === "human");
  return !!latest && latest.id !== undefined && !shown.some(({ id }) => id === latest.id);
}

/** Ends the hook's wait for a run that the server has accepted. The hook by itself would mark the run's messages as failed. */
async function stopWaiting(controller: Controller): Promise<void> {
  const { messageMetadataStore: store } = controller;
  const pending = [...store.getSnapshot()].filter(([, { optimisticStatus }]) => optimisticStatus === "pending");
  await controller.stop({ cancel: false });
  // The submit that was waiting settles within this task.
  await sleep(0);
  store.setState((all) => {
    const sent = pending.map(([id]) => [id, { ...all.get(id), optimisticStatus: "sent" }] as const);
    return new Map([...all, ...sent]);
  });
}

/**
 * Shows the interrupts and the failure of any run. By itself, the hook drops or shows those only for a run of its own.
 * Returns the function that ends the hook's wait for a run that is already over.
 */
export function followOutcomes(controller: Controller, client: Client, messagesKey: string): () => Promise<void> {
  const { rootStore } = controller;
  let changes = 0;
  let latestSeq = -1;
  let isRunning = false;
  let failure: Error | undefined;

  function showOpen(open: readonly Interrupt[]): void {
    const shown = rootStore.getSnapshot().interrupts;
    const interrupts = open.map(
      (each) => shown.find((own) => own.id === each.id && covers(own.value, each.value)) ?? each,
    );
    show(controller, { interrupts, interrupt: interrupts[0] });
  }

  async function readOpen(threadId: string): Promise<void> {
    const seen = changes;
    // With a signal, the client does not share a read that began before the change. It would retry one that is aborted.
    const { signal } = new AbortController();
    try {
      const { tasks } = await client.threads.getState(threadId, undefined, { signal });
      if (seen === changes) showOpen(tasks.flatMap(({ interrupts }) => interrupts));
    } catch (error) {
      if (seen === changes) show(controller, { error });
    }
  }

  function onEvent({ method, seq = -1, params: { namespace, data } }: ThreadEvent): void {
    const { threadId, interrupts, error, messages } = rootStore.getSnapshot();
    if (namespace.length > 0 || threadId === null) return;
    // A turn that comes by sync is never `running`. An end must not clear a refusal, as it may be that of the winning answer.
    if (method === "values" && error !== undefined && hasNewTurn(data?.[messagesKey], messages))
      show(controller, { error: undefined });
    if (method !== "lifecycle") return;
    changes++;
    if (seq >= latestSeq) isRunning = data.event === "running";
    latestSeq = Math.max(latestSeq, seq);
    // The slower of the hook's two streams can bring a run's start after the other has brought its end.
    if (data.event === "running" && seq < latestSeq) return void readOpen(threadId);
    if (data.event === "running") return show(controller, { interrupts: [], interrupt: undefined, error: undefined });
    if (error === undefined || error === failure) {
      failure = data.event === "failed" ? new Error(data.error ?? "The run has failed.") : undefined;
      show(controller, { error: failure });
    }
    if (data.event !== "completed" || interrupts.length > 0) void readOpen(threadId);
  }

  controller.subscribeThread((thread) => {
    changes++;
    latestSeq = -1;
    isRunning = false;
    thread?.onEvent(onEvent);
  });
  return async () => {
    await stopWaiting(controller);
    const { threadId } = rootStore.getSnapshot();
    // A later run may be under way, whose start no stream will give again.
    if (isRunning) show(controller, { isLoading: true });
    else if (threadId !== null) await readOpen(threadId);
  };
}
