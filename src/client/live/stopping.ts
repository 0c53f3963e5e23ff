import { type Client, type Controller, show } from "./controller.js";

/** Has `stop` cancel the thread's run, whoever started it. `answered` waits for the commands that are under way. */
export function stopAnyRun(controller: Controller, client: Client, answered: () => Promise<unknown>): void {
  const { rootStore, stop } = controller;

  /** The hook ends its wait only once its own run's cancel is answered, by when it may be waiting for the next message. */
  async function stopAtOnce(options: Parameters<typeof stop>[0]): Promise<void> {
    const { runs } = client;
    const { cancel } = runs;
    let cancelled: Promise<void> | undefined;
    runs.cancel = async (...run) => void (cancelled = cancel.apply(runs, run).catch(() => {}));
    const stopped = stop.call(controller, options);
    runs.cancel = cancel;
    await Promise.all([stopped, cancelled]);
  }

  controller.stop = async (options) => {
    const { threadId } = rootStore.getSnapshot();
    if (threadId !== null && options?.cancel !== false) {
      // Stop may be pressed before the server has the run.
      const commands = answered();
      await commands;
      try {
        await client.runs.cancelMany({ threadId, status: "running" });
        // The run's end can arrive before this answer, and the user may have sent the next message since.
        if (answered() !== commands) return;
      } catch (error) {
        // The run goes on, so the hook must not look stopped.
        if ((error as { status?: number }).status !== 404) return show(controller, { error });
      }
    }
    if (rootStore.getSnapshot().threadId === threadId) await stopAtOnce(options);
  };
}
