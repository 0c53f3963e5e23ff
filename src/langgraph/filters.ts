import { invalidArgument } from "../base/errors.js";

/** Other keys that start with `$`, such as `$schema`, are ordinary field names. */
const OPERATOR = /^\$(and|or|nor|not|eq|ne|gte?|lte?|n?in|exists|regex)$/;

/** Refuses a query operator where it would be taken for the name of a field, and so match nothing. */
export function refuseOperators(fields: object, advice: string): void {
  const operator = Object.keys(fields).find((key) => OPERATOR.test(key));
  if (operator) throw invalidArgument(`The filter cannot use ${operator} there. ${advice}`);
}
