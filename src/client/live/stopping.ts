import { sleep } from "../../base/backoff.js";
import { type Client, type Controller, show } from "./controller.js";

/** How long Stop waits to hear of the run's end. */
const END_MS = 1000;

async function becomesIdle({ rootStore }: Controller): Promise<boolean> {
  const idle = new AbortController();
  const check = (): void => {
    if (!rootStore.getSnapshot().isLoading) idle.abort();
  };
  const unsubscribe = rootStore.subscribe(check);
  check();
  await sleep(END_MS, idle.signal).catch(() => {});
  unsubscribe();
  return idle.signal.aborted;
}

/** Has `stop` cancel the thread's run, whoever started it. `answered` waits for the commands that are under way. */
export function stopAnyRun(controller: Controller, client: Client, answered: () => Promise<unknown>): void {
  const { rootStore, stop } = controller;
  controller.stop = async (options) => {
    const { threadId, isLoading } = rootStore.getSnapshot();
    if (threadId !== null && options?.cancel !== false) {
      // Stop may be pressed before the server has the run.
      const commands = answered();
      await commands;
      try {
        await client.runs.cancelMany({ threadId, status: "running" });
        // The hook's own stop is the last resort. It marks a message as failed if the stream has yet to confirm it, and it
        // aborts the next message if the user has sent one by now.
        if ((isLoading && (await becomesIdle(controller))) || answered() !== commands) return;
      } catch (error) {
        // The run goes on, so the hook must not look stopped.
        if ((error as { status?: number }).status !== 404) return show(controller, { error });
      }
    }
    if (rootStore.getSnapshot().threadId === threadId) await stop.call(controller, options);
  };
}
