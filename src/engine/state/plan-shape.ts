// Sync brings plans from other stores, and cannot look into what a serializer has written. So the reader checks them.

type Check = (value: unknown) => boolean;

const isText: Check = (value) => typeof value === "string";
const isNumber: Check = (value) => typeof value === "number";
/** A serializer may have turned `undefined` into `null`. */
const maybe =
  (check: Check): Check =>
  (value) =>
    value === undefined || value === null || check(value);
const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every(check);
const objectWith =
  (fields: Record<string, Check>): Check =>
  (value) =>
    typeof value === "object" &&
    value !== null &&
    Object.entries(fields).every(([name, check]) => check((value as Record<string, unknown>)[name]));

const isNodes = maybe((value) => isText(value) || Array.isArray(value));
const isBreakpoints = objectWith({ interruptBefore: isNodes, interruptAfter: isNodes });
const isInput = objectWith({ from: maybe(objectWith({})), breakpoints: maybe(isBreakpoints) });
const isAsker = objectWith({ ns: isText, taskId: isText });
const WRITES = {
  checkpointId: isText,
  writes: listOf((write) => Array.isArray(write) && isNumber(write[0]) && isText(write[1])),
};

const FIELDS: ReadonlyMap<string, Check> = /* @__PURE__ */ new Map([
  ["start", isInput],
  ["checkpointed", objectWith({ start: isInput, checkpointId: isText })],
  ["behind", listOf(isInput)],
  ["queued", listOf(isInput)],
  ["answers", listOf(objectWith({ id: isText, askers: listOf(isAsker) }))],
  ["undo", objectWith({ ...WRITES, answerIds: listOf(isText) })],
  ["shown", objectWith(WRITES)],
  ["words", objectWith({ drafts: listOf(objectWith({ text: isText })) })],
  ["breakpoints", isBreakpoints],
  ["passed", listOf(isText)],
  ["sent", isNumber],
  ["leftAt", isText],
]);

/** Leaves out the fields that no run could use. An error would keep the thread from ever taking new input. */
export function usableFields(fields: readonly (readonly [string, unknown])[]): object {
  return Object.fromEntries(fields.filter(([name, value]) => FIELDS.get(name)?.(value) ?? true));
}
