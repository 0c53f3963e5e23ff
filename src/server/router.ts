import type { Hono, HonoRequest } from "hono";
import type { Action, Requester } from "./access.js";
import type { Audience } from "./audience/audience.js";
import type { Filter } from "./protocol/filter.js";

/** The holder of a socket, who passes an endless stream on to its client. */
export interface Relay {
  /** Whether the stream takes the place of one that was lost when its object hibernated. */
  readonly isResumed: boolean;
  /** The subscriptions of a socket of protocol v2, which stand in for the request's filter. */
  readonly filters: (() => readonly Filter[]) | undefined;
  /** Is called once the stream would miss no change, and whenever it is idle. `known` is the header to resume it with. */
  onReady(known: string | undefined): void;
}

/** Who has made a request, and what they are shown. */
interface Caller {
  readonly requester: Requester;
  readonly audience: Audience;
  readonly relay: Relay | undefined;
}

export type App = Hono<{ Bindings: Caller }>;

/**
 * What a route needs before its handler runs: an action on the thread in its path, if it has one. With `asks`, the action
 * depends on the body, and the handler must ask before it acts. An `open` route reads and changes nothing.
 */
export type Access = Action | "asks" | "open";

export interface RouteCall<Path extends string = string> extends Caller {
  readonly req: HonoRequest<Path>;
}

/** Adds a route such as "GET /threads/:thread". It is the only way to add one, so that none lacks its access. */
export type AddRoute = <Path extends string>(
  route: `${"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} ${Path}`,
  access: Access,
  handler: (call: RouteCall<Path>) => Response | Promise<Response>,
) => void;

export function routesOn(app: App): AddRoute {
  return (route, access, handler) => {
    const [method, path] = route.split(" ") as [string, string];
    app.on(method, path, async ({ req, env: caller }) => {
      if (access !== "asks" && access !== "open")
        await caller.requester.require(access, { threadId: req.param("thread") });
      return handler({ ...caller, req: req as never });
    });
  };
}
