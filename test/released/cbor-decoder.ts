// The CBOR reader of version 0.1.0, frozen like the stores beside it. Every format has the same CBOR.
import { Decoder } from "cbor-x/decode-no-eval";

const NEGATIVE_ZERO = 47001;
const BIGINT = 47002;
const CODE_UNITS = 47003;
const MAX_NESTING = 256 + 16;

const cbor = new Decoder({ useRecords: false, copyBuffers: true });

export function decodeAsReleased(bytes: Uint8Array): unknown {
  const escaped = inspect(bytes);
  // cbor-x adds a property to the array that it reads, so it gets a view of its own.
  const wire: unknown = cbor.decode(bytes.subarray());
  return escaped ? unescapeWire(wire) : wire;
}

function unescapeWire(wire: unknown): unknown {
  if (Array.isArray(wire)) return wire.map(unescapeWire);
  if (typeof wire !== "object" || wire === null || wire instanceof Uint8Array) return wire;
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

function malformed(): never {
  throw new SyntaxError("it is not in the expected form");
}
