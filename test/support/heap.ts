import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

/** Buffers lie outside the heap, and count all the same. They are freed by the collection after the one that finds them. */
export function liveBytes(): number {
  collectGarbage();
  collectGarbage();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Measures the most that the heap grows from now on, at the moments when `sample` is called. */
export function watchHeap(): { sample: () => void; peak: () => number } {
  const start = liveBytes();
  let peak = 0;
  return {
    sample() {
      // Collecting is slow, and cannot find a new peak unless live bytes and garbage together are above the old one.
      const { heapUsed, arrayBuffers } = process.memoryUsage();
      if (heapUsed + arrayBuffers - start > peak) peak = Math.max(peak, liveBytes() - start);
    },
    peak: () => peak,
  };
}
