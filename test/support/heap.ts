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

/** All that the engine knows of. `external` also has what WebCrypto returns, which `arrayBuffers` leaves out. */
function usedBytes(): number {
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** Measures the most that memory has grown since this call, at the moments when `sample` is called. */
export function watchHeap(): { sample: () => void; takePeak: () => number } {
  liveBytes();
  const start = usedBytes();
  let peak = 0;
  return {
    sample() {
      // Collecting is slow, and cannot find a new peak unless live bytes and garbage together are above the old one.
      if (usedBytes() - start <= peak) return;
      liveBytes();
      peak = Math.max(peak, usedBytes() - start);
    },
    /** The peak since the last call. */
    takePeak() {
      const taken = peak;
      peak = 0;
      return taken;
    },
  };
}
