import { invalidArgument } from "../../base/errors.js";
import { equalData, fieldOf, Node } from "../../codec/data.js";
import { RECORD } from "../../codec/tags.js";
import type { Item, Query } from "../../items/index.js";
import { refuseOperators } from "../filters.js";
import type { ValueCodec } from "../values.js";

type Test = (field: unknown) => boolean;

function toNumber(value: unknown): number {
  try {
    return Number(value);
  } catch {
    // An object with no prototype, or with data under `valueOf`, cannot be converted.
    return Number.NaN;
  }
}

function equalTo(values: ValueCodec, wanted: unknown): Test {
  const data = values.capture(wanted, "filter");
  if (typeof wanted !== "object" || wanted === null) return (field) => field === wanted;
  return (field) => typeof field === "object" && equalData(data, values.capture(field, "value"), true);
}

function oneOf(values: ValueCodec, list: unknown): Test {
  const tests = Array.isArray(list) ? list.map((wanted) => equalTo(values, wanted)) : [];
  return (field) => tests.some((test) => test(field));
}

function not(test: Test): Test {
  return (field) => !test(field);
}

function operatorTest(values: ValueCodec, operator: string, operand: unknown): Test {
  const bound = toNumber(operand);
  switch (operator) {
    case "$eq":
      return equalTo(values, operand);
    case "$ne":
      return not(equalTo(values, operand));
    case "$in":
      return oneOf(values, operand);
    case "$nin":
      return not(oneOf(values, operand));
    case "$gt":
      return (field) => toNumber(field) > bound;
    case "$gte":
      return (field) => toNumber(field) >= bound;
    case "$lt":
      return (field) => toNumber(field) < bound;
    case "$lte":
      return (field) => toNumber(field) <= bound;
    default:
      throw invalidArgument(
        `The filter has the unknown operator ${operator}. Use $eq, $ne, $gt, $gte, $lt, $lte, $in or $nin.`,
      );
  }
}

function testsOf(values: ValueCodec, condition: unknown): Test[] {
  const parts = typeof condition === "object" && condition !== null ? Object.entries(condition) : [];
  if (!parts.some(([key]) => key.startsWith("$"))) return [equalTo(values, condition)];
  return parts.map(([operator, operand]) => operatorTest(values, operator, operand));
}

/** Copies a search's filter now, and gives the function that applies it. */
export function filterOf(values: ValueCodec, filter: unknown): Query["filter"] {
  if (filter === undefined || filter === null) return undefined;
  if (typeof filter !== "object" || Array.isArray(filter)) throw invalidArgument("filter must be an object.");
  refuseOperators(
    filter,
    "Its keys name fields, all of which must match. For alternatives, use $in or several searches.",
  );
  const conditions = Object.entries(filter).map(([name, condition]) => ({ name, tests: testsOf(values, condition) }));
  if (conditions.length === 0) return undefined;
  const matches = (read: (name: string) => unknown): boolean =>
    conditions.every(({ name, tests }) => {
      const field = read(name);
      return tests.every((test) => test(field));
    });

  return async (items) => {
    const found: Item[] = [];
    for (const item of items) {
      const { value } = item.content;
      if (value instanceof Node && value.tag === RECORD) {
        // Of a plain object, only the fields that are asked about need be built.
        if (matches((name) => values.revive(fieldOf(value, name)))) found.push(item);
      } else {
        const [live] = (await values.load([value])) as (Record<string, unknown> | undefined)[];
        if (matches((name) => live?.[name])) found.push(item);
      }
    }
    return found;
  };
}
