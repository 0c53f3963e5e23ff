import { sleep } from "../../base/backoff.js";
import { isPassing } from "../../link/lasting.js";
import { type Controller, show } from "./controller.js";

/** It is also the least time for which the user sees the error. */
const PING_MS = 5000;

/** `fetch` fails with a TypeError, which the SDK renames once it has given up. A command's status is only in the text. */
function isOutage(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const status = /^(?:HTTP|Protocol request failed:) (\d+)/.exec(error.message)?.[1];
  return status ? isPassing({ status: Number(status) }) : ["TypeError", "ConnectionError"].includes(error.name);
}

/** After a request has failed for want of a server, waits until `ping` finds one, and then reads the thread again. */
export function recoverFromOutages(controller: Controller, ping: (signal: AbortSignal) => Promise<Response>): void {
  const { rootStore, dispose } = controller;
  const left = new AbortController();
  controller.dispose = () => (left.abort(), dispose.call(controller));
  let last: unknown;

  async function recover(error: unknown): Promise<void> {
    while (rootStore.getSnapshot().error === error) {
      await sleep(PING_MS, left.signal);
      const response = await ping(left.signal).catch(() => {});
      if (!response || isPassing(response) || rootStore.getSnapshot().error !== error) continue;
      show(controller, { error: undefined });
      await controller.hydrate();
    }
  }

  rootStore.subscribe(() => {
    const { error } = rootStore.getSnapshot();
    if (error !== last && isOutage((last = error))) recover(error).catch(() => {});
  });
}
