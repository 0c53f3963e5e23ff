const PAGE = 4096;

/** A set with a bit for each position. A few bytes of a forged record can name thousands of blobs. */
export class PositionSet {
  readonly #pages = new Map<number, Uint8Array>();

  has(position: number): boolean {
    const byte = this.#pages.get(position - (position % PAGE))?.[(position % PAGE) >> 3] ?? 0;
    return ((byte >> (position % 8)) & 1) === 1;
  }

  add(position: number): void {
    const start = position - (position % PAGE);
    let page = this.#pages.get(start);
    if (!page) this.#pages.set(start, (page = new Uint8Array(PAGE / 8)));
    (page[(position % PAGE) >> 3] as number) |= 1 << (position % 8);
  }

  *[Symbol.iterator](): Generator<number> {
    for (const start of this.#pages.keys()) for (let at = start; at < start + PAGE; at++) if (this.has(at)) yield at;
  }
}
