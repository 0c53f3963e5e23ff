import { expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import { assertSameMessages, chat, expectedMessages, transcriptSize } from "../support/chat-workload.js";
import type { Harness } from "../support/harness.js";

/** A message that gets its id from the reducer is stored without it first, and then again without its text. */
const BUDGETS = { given: 0.95, reducer: 1.1 };

export function budgetSuite(harness: Harness): void {
  // Where the ids come from matters only to the core, so one adapter is enough for the second case.
  const cases = harness.name === "memory" ? (["given", "reducer"] as const) : (["given"] as const);

  it.each(cases)(
    "keeps 200 turns in about the size of the transcript, with %s ids",
    { timeout: 180_000 },
    async (ids) => {
      const store = await harness.open();
      const transcript = transcriptSize(await chat(store.saver(), { ids }).play(200));

      const reader = store.saver();
      assertSameMessages(await chat(reader).read(), expectedMessages(200, { ids }));
      expect((await reader.usage()).checkpoints).toBe(1000);
      // Counted from the rows, so that the budget does not rest on the saver's own account.
      const bytes = (await allRows(store.backend())).reduce(
        (sum, { key, value }) => sum + key.length + value.length,
        0,
      );
      expect(bytes / transcript).toBeLessThanOrEqual(BUDGETS[ids]);
    },
  );
}
