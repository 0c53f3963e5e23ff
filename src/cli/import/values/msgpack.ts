import { setOwn } from "../../../codec/type-codec.js";

// @msgpack/msgpack would turn a dict's numeric keys into text, refuse the key "__proto__", and drop a leading U+FEFF.

/** Gives the value of an extension type. */
export type Extension = (code: number, data: Uint8Array) => unknown;

/** A BigInt only where a number would lose digits. */
export function narrowInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

class Reader {
  readonly #bytes: Buffer;
  readonly #extension: Extension;
  #at = 0;

  constructor(bytes: Uint8Array, extension: Extension) {
    this.#bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    this.#extension = extension;
  }

  whole(): unknown {
    const value = this.#value();
    if (this.#at < this.#bytes.length) throw new Error("its msgpack has bytes after the end");
    return value;
  }

  #value(): unknown {
    const bytes = this.#bytes;
    const head = this.#unsigned(1);
    if (head < 0x80) return head;
    if (head < 0x90) return this.#dict(head - 0x80);
    if (head < 0xa0) return this.#list(head - 0x90);
    if (head < 0xc0) return this.#text(head - 0xa0);
    if (head === 0xc0) return null;
    if (head === 0xc1) throw new Error("it is not msgpack");
    if (head < 0xc4) return head === 0xc3;
    if (head < 0xc7) return new Uint8Array(this.#slice(this.#unsigned(1 << (head - 0xc4))));
    if (head < 0xca) return this.#extended(this.#unsigned(1 << (head - 0xc7)));
    if (head === 0xca) return bytes.readFloatBE(this.#skip(4));
    if (head === 0xcb) return bytes.readDoubleBE(this.#skip(8));
    if (head < 0xcf) return this.#unsigned(1 << (head - 0xcc));
    if (head === 0xcf) return narrowInteger(bytes.readBigUInt64BE(this.#skip(8)));
    if (head < 0xd3) return bytes.readIntBE(this.#skip(1 << (head - 0xd0)), 1 << (head - 0xd0));
    if (head === 0xd3) return narrowInteger(bytes.readBigInt64BE(this.#skip(8)));
    if (head < 0xd9) return this.#extended(1 << (head - 0xd4));
    if (head < 0xdc) return this.#text(this.#unsigned(1 << (head - 0xd9)));
    if (head < 0xde) return this.#list(this.#unsigned(2 << (head - 0xdc)));
    if (head < 0xe0) return this.#dict(this.#unsigned(2 << (head - 0xde)));
    return head - 0x100;
  }

  /** Returns where the skipped bytes begin. */
  #skip(count: number): number {
    if (this.#at + count > this.#bytes.length) throw new Error("its msgpack is cut short");
    this.#at += count;
    return this.#at - count;
  }

  #unsigned(width: number): number {
    return this.#bytes.readUIntBE(this.#skip(width), width);
  }

  #slice(length: number): Uint8Array {
    return this.#bytes.subarray(this.#skip(length), this.#at);
  }

  #text(length: number): string {
    return this.#bytes.toString("utf8", this.#skip(length), this.#at);
  }

  #extended(length: number): unknown {
    return this.#extension(this.#bytes.readInt8(this.#skip(1)), this.#slice(length));
  }

  #list(length: number): unknown[] {
    const list: unknown[] = [];
    while (list.length < length) list.push(this.#value());
    return list;
  }

  #dict(size: number): object {
    const entries: [unknown, unknown][] = [];
    while (entries.length < size) entries.push([this.#value(), this.#value()]);
    if (entries.some(([key]) => typeof key !== "string")) return new Map(entries);
    const dict = {};
    for (const [key, value] of entries) setOwn(dict, key as string, value);
    return dict;
  }
}

/** A map with a key that is not text becomes a `Map`. */
export function unpack(bytes: Uint8Array, extension: Extension): unknown {
  return new Reader(bytes, extension).whole();
}
