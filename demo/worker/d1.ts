import { D1Saver } from "langgraph-checkpoint-edge/d1";
import type { Command, RunEvent } from "../chat/api.js";
import { ChatService } from "../chat/service.js";
import { type Env, endpointOf } from "./env.js";

interface Line {
  readonly visitor: string;
  cut: boolean;
}

/** The database connections of the runs under way in this isolate. */
const lines = new Set<Line>();

function through(line: Line, db: D1Database): D1Database {
  const binding: Pick<D1Database, "prepare" | "batch"> = {
    prepare: (sql) => db.prepare(sql),
    batch: (statements) => (line.cut ? Promise.reject(new Error("The visitor pressed Crash.")) : db.batch(statements)),
  };
  return binding as D1Database;
}

/**
 * A visitor's chat in the database that all visitors share, made for one request.
 *
 * All but `new D1Saver(env.DB)` is here for the Crash button. A Worker cannot kill one of its requests, so the button
 * cuts a run off from the database, which to everyone else looks the same.
 */
export class D1Chat extends ChatService {
  readonly #line: Line;

  constructor(env: Env, visitor: string) {
    const line = { visitor, cut: false };
    super({
      saver: new D1Saver(through(line, env.DB)),
      visitor,
      endpoint: () => endpointOf(env),
      crash: () => lines.forEach((other) => (other.cut ||= other.visitor === visitor)),
    });
    this.#line = line;
  }

  override async run(id: string, command: Command, listener: (event: RunEvent) => void): Promise<void> {
    lines.add(this.#line);
    await super.run(id, command, listener).finally(() => lines.delete(this.#line));
  }
}
