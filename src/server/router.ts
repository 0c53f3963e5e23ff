import type { Hono, HonoRequest } from "hono";
import type { Action, Requester } from "./access.js";
import type { Audience } from "./audience/audience.js";

/** Who has made a request, and what they are shown. */
interface Caller {
  readonly requester: Requester;
  readonly audience: Audience;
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
    app.on(method, path, async ({ req, env: { requester, audience } }) => {
      if (access !== "asks" && access !== "open") await requester.require(access, { threadId: req.param("thread") });
      return handler({ req: req as never, requester, audience });
    });
  };
}
