// Compiled by `npm run typecheck`, never run: Cloudflare's own types must fit the savers' structural ones.
import { D1Saver } from "../../adapters/d1/index.js";
import { DurableObjectSaver } from "../../adapters/durable-object/index.js";

export function accepted(database: D1Database, state: DurableObjectState): unknown[] {
  return [new D1Saver(database), new D1Saver(database.withSession()), new DurableObjectSaver(state.storage)];
}

export function refused(namespace: KVNamespace, state: DurableObjectState): unknown[] {
  return [
    // @ts-expect-error KV is not D1.
    new D1Saver(namespace),
    // @ts-expect-error The state is not its storage.
    new DurableObjectSaver(state),
  ];
}
