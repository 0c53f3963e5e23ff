import { expect, it } from "vitest";
import { hubBytesAfter, WRITERS } from "../support/sync-costs.js";

it.each(WRITERS)(
  "keeps a hub that prunes at nearly one size, with the turns on %s",
  async (writer) => {
    const [early, late] = await hubBytesAfter(writer, [32, 320]);
    // What a turn leaves is the stamps by which a restore is noticed. Its journal entries would take ten times as much.
    expect((late - early) / (320 - 32)).toBeLessThan(40);
  },
  180_000,
);
