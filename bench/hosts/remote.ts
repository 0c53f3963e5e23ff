/** Functions that run in another process. Their arguments and results must survive JSON. */
export type Methods = Record<string, (...args: never[]) => Promise<unknown>>;

export interface Call {
  readonly method: string;
  readonly args: unknown[];
}

export type Reply = { readonly value?: unknown; readonly error?: string };

export interface Remote<T extends Methods> {
  call<K extends keyof T & string>(method: K, ...args: Parameters<T[K]>): Promise<Awaited<ReturnType<T[K]>>>;
  close(): Promise<void>;
}

/** The far end of a call. */
export async function answer(methods: Methods, { method, args }: Call): Promise<Reply> {
  try {
    return { value: await methods[method](...(args as never[])) };
  } catch (error) {
    return { error: error instanceof Error ? (error.stack ?? error.message) : String(error) };
  }
}

/** The near end. */
export function remote<T extends Methods>(send: (call: Call) => Promise<Reply>, close: () => Promise<void>): Remote<T> {
  return {
    async call(method, ...args) {
      const { value, error } = await send({ method, args });
      if (error !== undefined) throw new Error(error);
      return value as never;
    },
    close,
  };
}

/** Starts a remote for `work`, and ends it after. */
export async function withRemote<T extends Methods, R>(
  starting: Promise<Remote<T>>,
  work: (remote: Remote<T>) => Promise<R>,
): Promise<R> {
  const started = await starting;
  return work(started).finally(() => started.close());
}
