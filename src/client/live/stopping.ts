import { type Client, type Controller, show } from "./controller.js";

/** How long Stop waits to hear of the run's end. */
const END_MS = 1000;

function becomesIdle({ rootStore }: Controller): Promise<boolean> {
  if (!rootStore.getSnapshot().isLoading) return Promise.resolve(true);
  return new Promise((resolve) => {
    const finish = (isIdle: boolean): void => {
      clearTimeout(timer);
      unsubscribe();
      resolve(isIdle);
    };
    const timer = setTimeout(finish, END_MS, false);
    const unsubscribe = rootStore.subscribe(() => rootStore.getSnapshot().isLoading || finish(true));
  });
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
        // The hook's own stop would mark a message as failed before its echo, or end the wait for the next message.
        if ((isLoading && (await becomesIdle(controller))) || answered() !== commands) return;
      } catch (error) {
        // The run goes on, so the hook must not look stopped.
        if ((error as { status?: number }).status !== 404) return show(controller, { error });
      }
    }
    if (rootStore.getSnapshot().threadId === threadId) await stop.call(controller, options);
  };
}
