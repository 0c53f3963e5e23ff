import { CloudflareD1Saver } from "langgraph-checkpoint-cloudflare-d1";
import type { CustomType } from "langgraph-checkpoint-edge";
import { D1Saver } from "langgraph-checkpoint-edge/d1";
import { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { type Database, metered } from "../../test/support/d1-meter.js";
import { costOfFirstThreads, fillUsers } from "../../test/support/many-users.js";
import { answer, type Call, type Methods } from "../hosts/remote.js";
import { createPlayer, type Player, type Store } from "./player.js";
import { edgeStore, limitStore, PEER_BYTES_QUERY } from "./stores.js";

interface Env {
  readonly DB: Database;
  readonly WARM_UP: Database;
  readonly OBJECT: { getByName(name: string): { fetch(request: Request): Promise<Response> } };
}

type Storage = ConstructorParameters<typeof DurableObjectSaver>[0] & {
  readonly sql: { readonly databaseSize: number };
  sync(): Promise<void>;
};

async function respond(methods: Methods, request: Request): Promise<Response> {
  return Response.json(await answer(methods, (await request.json()) as Call));
}

function onD1(env: Env, open: (database: Database) => Store) {
  return (name: string): Store => {
    const real = name === "timed" ? env.DB : env.WARM_UP;
    const { database, cost } = metered(real);
    return { ...open(database), cost, disk: async () => (await real.prepare("SELECT 1").run()).meta.size_after };
  };
}

export class PlayerObject {
  readonly #player: Player;

  constructor({ storage }: { storage: Storage }) {
    this.#player = createPlayer({
      edge(name) {
        // The warm-up's table is in the same file.
        const before = storage.sql.databaseSize;
        return {
          ...edgeStore(() => new DurableObjectSaver(storage, { tablePrefix: `${name}_` })),
          disk: async () => storage.sql.databaseSize - before,
          // An object's response is held until its writes are on disk, so a turn is charged for that.
          flush: () => storage.sync(),
        };
      },
      limit: limitStore,
    });
  }

  fetch(request: Request): Promise<Response> {
    return respond(this.#player, request);
  }
}

/** Savers whose types differ share no cache, so with this each one starts as in a new isolate. */
function unusedType(): CustomType {
  return { name: crypto.randomUUID(), test: () => false, encode: String, decode: String };
}

let player: Player | undefined;

const usersOn = (database: Database) => ({
  async firstThreads(users: number) {
    await fillUsers(database, "users_", users);
    return costOfFirstThreads(database, "users_");
  },
});

export type Users = ReturnType<typeof usersOn>;

export default {
  fetch(request: Request, env: Env): Promise<Response> {
    if (new URL(request.url).pathname === "/object") return env.OBJECT.getByName("player").fetch(request);
    if (new URL(request.url).pathname === "/users") return respond(usersOn(env.DB), request);
    player ??= createPlayer({
      edge: onD1(env, (database) => edgeStore(() => new D1Saver(database))),
      cold: onD1(env, (database) => edgeStore(() => new D1Saver(database, { types: [unusedType()] }))),
      peer: onD1(env, (database) => ({
        saver: () => new CloudflareD1Saver(database),
        bytes: async () => ((await database.prepare(PEER_BYTES_QUERY).first()) as { bytes: number }).bytes,
      })),
    });
    return respond(player, request);
  },
};
