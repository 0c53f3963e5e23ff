// A Worker cannot kill one of its requests. So the Crash button cuts a visitor's runs off from D1, which to everyone
// else looks the same: a run falls silent, and its lease runs out.

/** How often each visitor has pressed the button, in this isolate. */
const crashes = new Map<string, number>();

export function crashRuns(visitor: string): void {
  crashes.set(visitor, (crashes.get(visitor) ?? 0) + 1);
}

/** The database, until the visitor's next crash. */
export function untilCrash(db: D1Database, visitor: string): Pick<D1Database, "prepare" | "batch"> {
  const before = crashes.get(visitor);
  return {
    prepare: (sql) => db.prepare(sql),
    batch: async (statements) => {
      if (crashes.get(visitor) !== before) throw new Error("The visitor pressed Crash.");
      return db.batch(statements);
    },
  };
}
