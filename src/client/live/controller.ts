import { invalidArgument } from "../../base/errors.js";

// What is used here of the SDK's `StreamController`, which holds the state of a `useStream` in any framework.

export interface Interrupt {
  readonly id?: string;
  readonly value?: unknown;
}

export interface Message {
  readonly id?: string;
  readonly type?: string;
}

export interface Snapshot {
  readonly threadId: string | null;
  readonly messages: readonly Message[];
  readonly interrupts: readonly Interrupt[];
  readonly interrupt: Interrupt | undefined;
  readonly error: unknown;
  readonly isLoading: boolean;
  readonly isThreadLoading: boolean;
}

export interface ThreadEvent {
  readonly method: string;
  readonly seq?: number;
  readonly params: {
    readonly namespace: readonly string[];
    readonly data: { event?: string; error?: string; [field: string]: unknown };
  };
}

interface Store<Value> {
  getSnapshot(): Value;
  setState(update: (value: Value) => Value): void;
  subscribe(listener: () => void): () => void;
}

export interface Controller {
  readonly rootStore: Store<Snapshot>;
  readonly messageMetadataStore: Store<ReadonlyMap<string, { readonly optimisticStatus?: string }>>;
  subscribeThread(listener: (thread?: { onEvent(listener: (event: ThreadEvent) => void): unknown }) => void): unknown;
  hydrate(): Promise<void>;
  stop: (options?: { readonly cancel?: boolean }) => Promise<void>;
  activate: () => () => void;
  dispose: () => Promise<void>;
}

export interface Client {
  readonly threads: {
    getState(threadId: string, at: undefined, options: object): Promise<{ tasks: { interrupts: Interrupt[] }[] }>;
  };
  readonly runs: { cancelMany(runs: { threadId: string; status: "running" }): Promise<void> };
}

/** The hooks keep it under a symbol, for their selectors. */
export function controllerOf(chat: object): Controller {
  const key = Object.getOwnPropertySymbols(chat).find(({ description }) => description?.endsWith("/controller"));
  const controller = key && (chat as Record<symbol, Controller | undefined>)[key];
  if (controller?.rootStore && typeof controller.subscribeThread === "function") return controller;
  throw invalidArgument("keepLive needs the useStream of @langchain/react or @langchain/svelte.");
}

/**
 * Resolves once the hook is on the screen. React's makes its controller during a render, and never disposes of it if that
 * render is thrown away, as under Suspense. Svelte's has activated its own by the time that it returns.
 */
export function mountOf(chat: object, controller: Controller): Promise<void> {
  if (!(Symbol.for("@langchain/react/controller") in chat)) return Promise.resolve();
  const { activate } = controller;
  return new Promise((resolve) => (controller.activate = () => (resolve(), activate.call(controller))));
}

export function show({ rootStore }: Controller, change: Partial<Snapshot>): void {
  rootStore.setState((snapshot) => ({ ...snapshot, ...change }));
}
