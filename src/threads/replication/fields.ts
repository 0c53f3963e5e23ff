import { crc32, crc32OfText } from "../../base/bytes.js";
import { asCount, asList, encodeCbor, malformed, type Wire } from "../../codec/cbor.js";
import { type Data, Node } from "../../codec/data.js";
import { RECORD } from "../../codec/tags.js";
import { toWire } from "../../codec/wire.js";
import { parseMetadata } from "../catalog/catalog.js";
import { asCounter } from "../schema/journal.js";

// Metadata merges field by field. Each field has a revision, which sync raises when it finds the field changed, and
// the higher one wins. That needs no clock, and a store that was restored from a backup loses to what came later.

/** How many removed fields are remembered. An older removal may lose to a device that has not heard of it. */
const MAX_REMOVED = 128;
/** More fields than the largest metadata can hold. */
const MAX_REVISIONS = 8192;
const REMOVED = 0;

type Revision = readonly [count: number, valueHash: number];
/** By the hash of the field's name. */
type Revisions = ReadonlyMap<number, Revision>;

export interface Fields {
  readonly values: Node;
  readonly revisions: Revisions;
}

export const NO_FIELDS: Fields = { values: /* @__PURE__ */ new Node(RECORD, [], []), revisions: new Map() };

function entriesOf({ keys = [], values }: Node): Map<number, [key: string, value: Data]> {
  return new Map(keys.map((key, i) => [crc32OfText(JSON.stringify(key)), [key, values[i]]]));
}

/** The same revisions always come out the same, so that two stores can compare theirs. */
function normalize(revisions: Revisions): Revisions {
  let removed = 0;
  const sorted = [...revisions].sort(([a], [b]) => a - b);
  return new Map(sorted.filter(([, [, hash]]) => hash !== REMOVED || ++removed <= MAX_REMOVED));
}

/** Raises the revision of each field that has changed since `known`. */
export function revise(values: Node, known: Revisions): Fields {
  const hashes = new Map([...known.keys()].map((name) => [name, REMOVED]));
  for (const [name, [, value]] of entriesOf(values)) hashes.set(name, crc32(encodeCbor(toWire(value))) || 1);
  const revisions = new Map<number, Revision>();
  for (const [name, hash] of hashes) {
    const [count = 0, before] = known.get(name) ?? [];
    revisions.set(name, [hash === before ? count : count + 1, hash]);
  }
  return { values, revisions: normalize(revisions) };
}

/** The hub wins a tie. */
export function mergeFields(hub: Fields, device: Fields): Fields {
  const [fields, own] = [entriesOf(hub.values), entriesOf(device.values)];
  const revisions = new Map(hub.revisions);
  for (const [name, revision] of device.revisions) {
    if (revision[0] <= (revisions.get(name)?.[0] ?? 0)) continue;
    revisions.set(name, revision);
    const field = own.get(name);
    if (field) fields.set(name, field);
    else fields.delete(name);
  }
  const merged = [...fields.values()];
  const values = new Node(
    RECORD,
    merged.map(([key]) => key),
    merged.map(([, value]) => value),
  );
  return { values, revisions: normalize(revisions) };
}

export function withField({ keys = [], values }: Node, key: string, value: Data): Node {
  const at = keys.indexOf(key);
  return new Node(RECORD, [...keys.filter((_, i) => i !== at), key], [...values.filter((_, i) => i !== at), value]);
}

export function revisionsToWire(revisions: Revisions): Wire {
  return [...revisions].flatMap(([name, [count, hash]]) => [name, count, hash]);
}

export function parseRevisions(wire: Wire): Revisions {
  const numbers = asList(wire);
  if (numbers.length > 3 * MAX_REVISIONS) malformed();
  const revisions = new Map<number, Revision>();
  for (let i = 0; i < numbers.length; i += 3) {
    revisions.set(asCount(numbers[i]), [asCounter(numbers[i + 1]), asCount(numbers[i + 2])]);
  }
  return revisions;
}

/** Equal for two stores once neither has anything to learn from the other. */
export function digestOf({ revisions }: Pick<Fields, "revisions">): number {
  return crc32(encodeCbor(revisionsToWire(revisions)));
}

export function fieldsToWire(fields: Fields | undefined): Wire {
  return fields && [toWire(fields.values), revisionsToWire(fields.revisions)];
}

export function parseFields(wire: Wire): Fields {
  const [values, revisions] = asList(wire);
  return revise(parseMetadata(values), parseRevisions(revisions));
}
