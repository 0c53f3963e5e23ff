import { invalidArgument } from "../base/errors.js";
import { COMMITS } from "./commits.js";
import { type Check, type ConformanceStore, Fixture } from "./fixture.js";
import { LIMITS } from "./limits.js";
import { LOCKS } from "./locks.js";
import { MODEL } from "./model.js";
import { NOTICES } from "./notices.js";
import { READS } from "./reads.js";

/** One test, for any runner. `run` rejects if the backend breaks the contract. */
export interface ConformanceTest {
  readonly name: string;
  readonly run: () => Promise<void>;
}

const GROUPS = { read: READS, commit: COMMITS, limits: LIMITS, model: MODEL, locks: LOCKS, notices: NOTICES };

/**
 * The tests that a `Backend` must pass. `createStore` makes a new, empty store at each call. The tests of an optional
 * member, such as `locks`, pass if the backend leaves it out.
 *
 * @example
 * const createStore = () => {
 *   const table = `test_${crypto.randomUUID()}`;
 *   return { backend: () => new MyBackend(table), dispose: () => dropTable(table) };
 * };
 * for (const { name, run } of backendConformance(createStore)) test(name, run);
 */
export function backendConformance(createStore: () => ConformanceStore | Promise<ConformanceStore>): ConformanceTest[] {
  if (typeof createStore !== "function") {
    throw invalidArgument("backendConformance needs a function that makes a new, empty store.");
  }
  async function run(check: Check): Promise<void> {
    const fixture = new Fixture(createStore);
    try {
      await check(fixture);
    } catch (error) {
      // A broken backend may also fail to clean up, which must not hide what the test found.
      await fixture.dispose().catch(() => {});
      throw error;
    }
    await fixture.dispose();
  }
  return Object.entries(GROUPS).flatMap(([group, checks]) =>
    Object.entries(checks).map(([title, check]) => ({ name: `${group}: ${title}`, run: () => run(check) })),
  );
}
