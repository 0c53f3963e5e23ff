import type { UsageMetadata } from "@langchain/core/messages";
import { nestedOptions, optionsOf, requireCount } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import { RUN_OPTIONS, type RunOptions } from "../engine/index.js";
import type { Action } from "./access.js";

type Fields = Record<string, unknown>;

export interface AgentServerOptions<User = unknown> extends RunOptions {
  /**
   * The `context` of every run. Its fields replace those that a client sends, and are never stored. The run of a stored
   * assistant also has a `graphId`.
   */
  readonly context?:
    | Fields
    | ((run: {
        threadId: string;
        assistantId: string;
        graphId?: string;
        user: User | undefined;
      }) => Fields | Promise<Fields>)
    | undefined;
  /** Is asked before a request acts, and before a run goes on without its request. Anything but `true` refuses it with 403. Default: everything is allowed. */
  readonly authorize?:
    | ((request: {
        user: User | undefined;
        action: Action;
        threadId?: string | undefined;
        namespace?: readonly string[] | undefined;
      }) => boolean | Promise<boolean>)
    | undefined;
  /**
   * Is called before a run is stored, and refuses it by throwing an error with a 4xx `status`. A stateless run has no
   * `threadId`, and an answer or a resume no `input`.
   */
  readonly beforeRun?:
    | ((run: {
        user: User | undefined;
        threadId: string | undefined;
        assistantId: string;
        graphId?: string;
        input: unknown;
      }) => unknown)
    | undefined;
  /** Is called when a run has ended, and again after a crash or an error until it has returned. Key its effects by `runId`. */
  readonly onRunEnd?:
    | ((run: {
        user: User | undefined;
        threadId: string | undefined;
        runId: string;
        assistantId: string;
        graphId?: string;
        /** `interrupted` means cancelled. A run that ends at an interrupt is a `success`. */
        status: "success" | "error" | "interrupted";
        error: Error | undefined;
        usage: UsageMetadata;
        usageByModel: Record<string, UsageMetadata>;
      }) => unknown)
    | undefined;
  /** What a remote client is told of the error of a node or a tool. Without a text, it learns only that one has failed. */
  readonly errorMessage?: ((error: Error) => string | undefined) | undefined;
  /** The fields of the state that no client sees, sets or searches, beside those that start with "_". */
  readonly privateFields?: readonly string[] | undefined;
  /** Is given the work that outlasts a response. In a Worker, pass `(work) => ctx.waitUntil(work)`. */
  readonly waitUntil?: ((work: Promise<unknown>) => void) | undefined;
  /** The path that the routes are under, such as "/api". Default: none. */
  readonly basePath?: string | undefined;
  /** The other origins whose pages may call the server, and whether with cookies. Default: none. */
  readonly cors?:
    | { readonly origin: string | readonly string[]; readonly credentials?: boolean | undefined }
    | undefined;
  /** The largest request body. Default: 10 MiB. */
  readonly maxBodyBytes?: number | undefined;
  /** The highest `recursion_limit` that a client may ask for. Default: 1,000. */
  readonly maxRecursionLimit?: number | undefined;
  /** Is given the error of each failed run, and each error of the server's own. Default: `console.error`. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

/** The options, checked and with their defaults. */
export interface Settings extends AgentServerOptions {
  readonly basePath: string;
  readonly privateFields: readonly string[];
  readonly maxBodyBytes: number;
  readonly maxRecursionLimit: number;
  readonly onError: (error: unknown) => void;
}

const HOOKS = ["authorize", "beforeRun", "onRunEnd", "errorMessage", "waitUntil", "onError"] as const;

export function settingsOf(given: AgentServerOptions): Settings {
  const options = optionsOf(given, "agentServer", {
    ...RUN_OPTIONS,
    context: true,
    authorize: true,
    beforeRun: true,
    onRunEnd: true,
    errorMessage: true,
    privateFields: true,
    waitUntil: true,
    basePath: true,
    cors: true,
    maxBodyBytes: true,
    maxRecursionLimit: true,
    onError: true,
  });
  const cors = nestedOptions(options.cors, "cors", { origin: true, credentials: true });
  for (const name of HOOKS) {
    if (options[name] != null && typeof options[name] !== "function")
      throw invalidArgument(`${name} must be a function.`);
  }
  const basePath = (options.basePath ?? "").replace(/\/$/, "");
  if (!/^(\/[\w.~-]+)*$/.test(basePath)) throw invalidArgument('basePath must be a plain path, such as "/api".');
  if (cors && !cors.origin) throw invalidArgument('cors needs an origin, such as { origin: "https://example.com" }.');
  const privateFields = options.privateFields ?? [];
  if (!Array.isArray(privateFields) || !privateFields.every((name) => typeof name === "string"))
    throw invalidArgument('privateFields must be a list of names, such as ["notes"].');
  return {
    ...options,
    privateFields,
    basePath,
    maxBodyBytes: requireCount(options.maxBodyBytes ?? 10 * 1024 * 1024, "maxBodyBytes", 1),
    maxRecursionLimit: requireCount(options.maxRecursionLimit ?? 1000, "maxRecursionLimit", 1),
    retry: options.retry ?? true,
    onError: options.onError ?? ((error) => console.error(error)),
  };
}
