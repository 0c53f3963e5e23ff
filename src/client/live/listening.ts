import type { Connection } from "../../link/connection.js";
import { type Controller, show } from "./controller.js";
import type { Reading } from "./replay.js";

type CallerOptions = Connection["callerOptions"];

interface State {
  readonly values: object;
  readonly next?: readonly string[];
  readonly metadata?: { readonly run_id?: string; readonly step?: number } | null;
}

export interface Listening {
  readonly callerOptions: CallerOptions;
  /** The last reading of each thread, by its address. */
  readonly readings: Map<string, Reading>;
}

/** A hook starts over whenever it is given other `callerOptions`. */
const made = /* @__PURE__ */ new WeakMap<CallerOptions, Listening>();

/**
 * The hook listens to an idle thread only if `Array.isArray` denies that its `next` is a list. This one still works as an
 * empty list, since the application reads states through the same client.
 */
function withOpenEnd(state: State): object {
  return state.next?.length ? state : { ...state, next: Object.create(Object.assign([], { toJSON: () => [] })) };
}

/** Makes a hook listen to every thread that it opens, even one that is idle or does not exist yet. */
export function listening(options: CallerOptions): Listening {
  const known = made.get(options);
  if (known) return known;
  const readings: Listening["readings"] = new Map();
  const fetch: CallerOptions["fetch"] = async (input, init) => {
    const url = input instanceof Request ? input.url : input.toString();
    const [, thread, route] = /^(.*\/threads\/[^/]+)\/(state|history)$/.exec(url) ?? [];
    if (!thread || (route === "state" && init?.body)) return options.fetch(input, init);
    const response = await options.fetch(`${url}?if_exists=true`, init);
    if (route === "history") return response.status === 204 ? Response.json([]) : response;
    if (!response.ok) return response;
    const state = (response.status === 204 ? { values: {}, tasks: [] } : await response.json()) as State;
    const { run_id: runId, step = -1 } = state.metadata ?? {};
    readings.set(thread, { runId, unfinished: state.next?.length ? { step, values: state.values } : undefined });
    return Object.assign(new Response(), { json: async () => withOpenEnd(state) });
  };
  const own = { callerOptions: { ...options, fetch }, readings };
  made.set(options, own);
  return own;
}

/** Later SDKs take each thread that they listen to for busy, as soon as they have read it. A live run says so itself. */
export function openIdle(controller: Controller): void {
  const { rootStore } = controller;
  let wasReading = rootStore.getSnapshot().isThreadLoading;
  rootStore.subscribe(() => {
    const { isThreadLoading, isLoading } = rootStore.getSnapshot();
    if (wasReading && !isThreadLoading && !isLoading) queueMicrotask(() => show(controller, { isLoading: false }));
    wasReading = isThreadLoading;
  });
}
