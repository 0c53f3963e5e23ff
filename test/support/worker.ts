// The Worker behind the workerd tests, which enter its objects with runInDurableObject.
import { DurableObject } from "cloudflare:workers";

export class SqliteObject extends DurableObject {}

/** Declared with key-value storage. */
export class LegacyObject extends DurableObject {}

export default {};
