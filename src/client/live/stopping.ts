import { type Client, type Controller, show } from "./controller.js";

/** Has `stop` cancel the thread's run, whoever started it. `answered` waits for the commands that are under way. */
export function stopAnyRun(controller: Controller, client: Client, answered: () => Promise<unknown>): void {
  const { rootStore, stop } = controller;
  controller.stop = async (options) => {
    const { threadId } = rootStore.getSnapshot();
    if (threadId !== null && options?.cancel !== false) {
      // Stop may be pressed before the server has the run.
      await answered();
      try {
        await client.runs.cancelMany({ threadId, status: "running" });
      } catch (error) {
        // The run goes on, so the hook must not look stopped.
        if ((error as { status?: number }).status !== 404) return show(controller, { error });
      }
    }
    if (rootStore.getSnapshot().threadId === threadId) await stop.call(controller, options);
  };
}
