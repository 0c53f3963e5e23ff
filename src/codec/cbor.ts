// The default entry of cbor-x compiles code at run time, which workerd and a strict CSP forbid.
import { Decoder } from "cbor-x/decode-no-eval";
import { BIGINT, CODE_UNITS, NEGATIVE_ZERO, type Wire } from "./cbor-encoder.js";
import { MAX_DEPTH } from "./data.js";

export { encodeCbor, type Wire } from "./cbor-encoder.js";

const MAX_NESTING = MAX_DEPTH + 16;

const cbor = new Decoder({ useRecords: false, copyBuffers: true });

/** Throws on anything that `encodeCbor` could not have written. */
export function decodeCbor(bytes: Uint8Array): Wire {
  const escaped = inspect(bytes);
  // cbor-x adds a property to the array that it reads, so it gets a view of its own.
  const wire: unknown = cbor.decode(bytes.subarray());
  return escaped ? unescapeWire(wire) : (wire as Wire);
}

function unescapeWire(wire: unknown): Wire {
  if (Array.isArray(wire)) return wire.map(unescapeWire);
  if (typeof wire !== "object" || wire === null || wire instanceof Uint8Array) return wire as Wire;
  const { tag, value } = wire as { tag: number; value: unknown };
  if (tag === NEGATIVE_ZERO) return -0;
  if (tag === BIGINT && typeof value === "string") {
    return value.startsWith("-") ? -BigInt(`0x${value.slice(1)}`) : BigInt(`0x${value}`);
  }
  if (tag !== CODE_UNITS || !(value instanceof Uint8Array)) malformed();
  const units = new Uint16Array(new Uint8Array(value).buffer);
  let text = "";
  for (let i = 0; i < units.length; i += 4096) text += String.fromCharCode(...units.subarray(i, i + 4096));
  return text;
}

/**
 * Walks the bytes without allocating, and says whether they hold an escape. cbor-x trusts the lengths that it reads,
 * and acts on tags by building objects, so it sees only what has passed here.
 */
function inspect(bytes: Uint8Array): boolean {
  let at = 0;
  let escaped = false;
  const skipItem = (depth: number): void => {
    const first = bytes[at++] ?? malformed();
    const major = first >> 5;
    const extra = first & 31;
    let argument = extra < 24 ? extra : 0;
    if (extra > 27 || depth > MAX_NESTING) malformed();
    if (extra >= 24) for (let n = 1 << (extra - 24); n > 0; n--) argument = argument * 256 + (bytes[at++] ?? 0);
    if (major === 2 || major === 3) at += argument;
    else if (major === 4) for (; argument > 0; argument--) skipItem(depth + 1);
    else if (major === 6 && argument >= NEGATIVE_ZERO && argument <= CODE_UNITS && extra === 25) {
      escaped = true;
      skipItem(depth + 1);
    } else if (major === 7 ? extra < 20 || extra === 24 : major > 1 || extra === 27) malformed();
  };
  skipItem(0);
  if (at !== bytes.length) malformed();
  return escaped;
}

export function malformed(): never {
  throw new SyntaxError("it is not in the expected form");
}

export function asList(wire: Wire): readonly Wire[] {
  return Array.isArray(wire) ? wire : malformed();
}

export function asText(wire: Wire): string {
  return typeof wire === "string" ? wire : malformed();
}

export function asCount(wire: Wire): number {
  return Number.isSafeInteger(wire) && (wire as number) >= 0 ? (wire as number) : malformed();
}

export function asBytes(wire: unknown): Uint8Array {
  return wire instanceof Uint8Array ? wire : malformed();
}

export function optional<T>(wire: Wire, read: (wire: Wire) => T): T | undefined {
  return wire === undefined ? undefined : read(wire);
}
