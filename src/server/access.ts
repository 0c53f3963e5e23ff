import { optionsOf, unlessEvent } from "../base/arguments.js";
import { uniqueId } from "../base/clock.js";
import { CheckpointError, invalidArgument, messageOf } from "../base/errors.js";
import type { Assistant } from "./assistants/store.js";
import { askApplication, HttpError } from "./http/errors.js";

const MAX_USER_LENGTH = 4096;
/** What frameworks put in a handler's second argument: Hono's Node server, Next.js and Deno. */
const FRAMEWORK_KEYS = ["incoming", "params", "remoteAddr"];

/** What a request is about to do. One request can need several of these. */
export type Action =
  | `thread.${"list" | "read" | "create" | "update" | "delete"}`
  | "state.update"
  | `run.${"create" | "answer" | "steer" | "cancel"}`
  | `${"store" | "assistant" | "cron"}.${"read" | "write"}`;

/** What an action is done to, as far as the request says. */
export interface Target {
  readonly threadId?: string | undefined;
  /** For the store, an item's namespace, or the prefix that is searched or listed. */
  readonly namespace?: readonly string[] | undefined;
}

interface NewRun {
  readonly assistantId: string;
  readonly graphId?: string;
  readonly input: unknown;
}

/** The options that can refuse a request. */
interface Guards {
  readonly authorize?: ((request: Target & { user: unknown; action: Action }) => unknown) | undefined;
  readonly beforeRun?: ((run: NewRun & { user: unknown; threadId: string | undefined }) => unknown) | undefined;
}

export function runAction(isAnswer: boolean | undefined): Action {
  return isAnswer ? "run.answer" : "run.create";
}

export function forbidden(action: Action): HttpError {
  return new HttpError(403, "forbidden", `This user is not allowed the action "${action}".`);
}

/** Who has made a request. */
export class Requester {
  readonly user: unknown;
  readonly #authorize: Guards["authorize"];
  readonly #beforeRun: Guards["beforeRun"];

  constructor(user: unknown, { authorize, beforeRun }: Guards) {
    this.user = user;
    this.#authorize = authorize ?? undefined;
    this.#beforeRun = beforeRun;
  }

  /** Whether the application decides what it may do. If not, nothing need be read to work out a request's actions. */
  get isRestricted(): boolean {
    return this.#authorize !== undefined;
  }

  /** Only `true` allows, so that a function which forgets to return refuses. */
  async may(action: Action, target: Target = {}): Promise<boolean> {
    return !this.#authorize || (await this.#authorize({ ...target, user: this.user, action })) === true;
  }

  async require(action: Action, target?: Target): Promise<void> {
    if (!(await this.may(action, target))) throw forbidden(action);
  }

  /** Throws if the application refuses the run. */
  async admit(threadId: string | undefined, { assistant_id, graph_id }: Assistant, input: unknown): Promise<void> {
    const run = { user: this.user, threadId, assistantId: assistant_id, input };
    const beforeRun = this.#beforeRun;
    if (beforeRun)
      await askApplication(() => beforeRun(assistant_id === graph_id ? run : { ...run, graphId: graph_id }));
  }
}

/** The `user` among the arguments that follow a request. It is a copy, and so the same before and after it is stored. */
export function userIn([given, ...more]: readonly unknown[], owner: string): unknown {
  // A Worker is called with its bindings and its context.
  const isFrameworks = more.length > 0 || FRAMEWORK_KEYS.some((key) => key in Object(given));
  const { user } = optionsOf((isFrameworks ? {} : unlessEvent(given)) as { user?: unknown }, owner, {
    user: true,
  });
  let json: string | undefined;
  try {
    json = JSON.stringify(user);
  } catch (error) {
    throw invalidArgument(`user must be JSON. ${messageOf(error)}`);
  }
  if (json === undefined) return undefined;
  if (json.length <= MAX_USER_LENGTH) return JSON.parse(json);
  throw new CheckpointError(
    "limit_exceeded",
    `user is over ${MAX_USER_LENGTH} characters of JSON. Pass only its id and role.`,
  );
}

/** What tells a request's client from others: its user, or else its server's own context, or else its credentials. */
export function clientOf({ headers }: Request, { user }: Requester, context: unknown): string {
  const ofContext = Object.values(typeof context === "object" ? (context ?? {}) : {});
  const given = user ?? (ofContext.length > 0 ? ofContext : [headers.get("authorization"), headers.get("cookie")]);
  try {
    return JSON.stringify(given);
  } catch {
    return uniqueId();
  }
}
