// The entry for Node also loads `worker_threads`, which only the asynchronous functions need.
import { deflateSync, inflateSync } from "fflate/browser";
import { viewOf } from "../base/bytes.js";
import { malformed } from "../codec/cbor.js";

// A compressed body is its inflated size in two bytes, and raw DEFLATE. A long chat is read as hundreds of small rows,
// and the platform's `DecompressionStream` costs too much for each call.

const SIZE_BYTES = 2;
const MAX_SIZE = 0xffff;
/** A row that would shrink more is padded, so that a small store cannot be forged to inflate to a huge one. */
const MAX_RATIO = 8;
/** A smaller row saves too little for the time that a call takes. */
const MIN_SIZE = 512;

/** Judges by a sample. Two of its bytes are equal once in 64 times in base64, and less often in images and vectors. */
function looksRandom(bytes: Uint8Array): boolean {
  const counts = new Uint16Array(256);
  let pairs = 0;
  let equalPairs = 0;
  for (let at = 0, seen = 0; at < bytes.length; at += (bytes.length >> 8) | 1) {
    pairs += seen++;
    equalPairs += (counts[bytes[at] as number] as number)++;
  }
  return equalPairs * 48 < pairs;
}

/** Returns `undefined` unless it saves an eighth. The same bytes always give the same result. */
export function compress(bytes: Uint8Array): Uint8Array | undefined {
  const size = bytes.length;
  if (size < MIN_SIZE || size > MAX_SIZE || looksRandom(bytes)) return undefined;
  const deflated = deflateSync(bytes, { level: 3, mem: 0 });
  const length = Math.max(SIZE_BYTES + deflated.length, Math.ceil(size / MAX_RATIO));
  if (length * 8 > size * 7) return undefined;
  const body = new Uint8Array(length);
  viewOf(body).setUint16(0, size);
  body.set(deflated, SIZE_BYTES);
  return body;
}

/** Throws unless the body gives exactly the size that it states. It never allocates more than that and a byte. */
export function decompress(body: Uint8Array): Uint8Array {
  const size = body.length > SIZE_BYTES ? viewOf(body).getUint16(0) : 0;
  if (size <= body.length || size > MAX_RATIO * body.length) malformed();
  let bytes: Uint8Array;
  try {
    // fflate drops what does not fit without an error, so the spare byte shows that there was more.
    bytes = inflateSync(body.subarray(SIZE_BYTES), { out: new Uint8Array(size + 1) });
  } catch {
    malformed();
  }
  return bytes.length === size ? bytes : malformed();
}
