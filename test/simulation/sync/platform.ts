import { createCipheriv, createDecipheriv } from "node:crypto";
import { uuid6 } from "@langchain/langgraph-checkpoint";
import { uniqueId } from "../../../src/base/clock.js";
import { seeded } from "../../support/seeded.js";

const TAG_BYTES = 16;

/** AES-GCM on this thread. WebCrypto answers from a thread pool, at moments that no seed decides. */
const SUBTLE = {
  importKey: async (_, raw) => ({ raw }),
  async encrypt({ iv, additionalData }, { raw }, plain) {
    const cipher = createCipheriv("aes-256-gcm", raw, iv).setAAD(additionalData);
    return Buffer.concat([cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  },
  async decrypt({ iv, additionalData }, { raw }, sealed) {
    const cipher = createDecipheriv("aes-256-gcm", raw, iv).setAAD(additionalData);
    cipher.setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([cipher.update(sealed.subarray(0, -TAG_BYTES)), cipher.final()]);
  },
};

/** Runs `work`, under virtual timers, with seeded ids and with a clock that is off by `skewMs()`. */
export async function withSeededPlatform(seed, skewMs, work) {
  const random = seeded(seed);
  const virtualNow = Date.now.bind(Date);
  crypto.getRandomValues = (array) => {
    new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(random.bytes(array.byteLength));
    return array;
  };
  Object.assign(crypto.subtle, SUBTLE);
  // The generators of ids remember the last time that they saw.
  Date.now = () => 0;
  uniqueId();
  Object.assign(random, seeded(seed));
  Date.now = () => virtualNow() + skewMs();
  uuid6(0);
  try {
    return await work();
  } finally {
    Date.now = virtualNow;
    Reflect.deleteProperty(crypto, "getRandomValues");
    for (const name of Object.keys(SUBTLE)) Reflect.deleteProperty(crypto.subtle, name);
  }
}
