// Budgets that no adapter affects, and that take too long to repeat on each.
import { expect, it } from "vitest";
import { measureShape, SHAPES, type ShapeName } from "../support/shapes.js";

it.each(Object.keys(SHAPES) as ShapeName[])(
  "stores at most 3 times what changed, plus 1 kB a checkpoint: %s",
  async (name) => {
    const { bytes, budget } = await measureShape(name);
    expect(bytes).toBeLessThanOrEqual(budget);
  },
);
