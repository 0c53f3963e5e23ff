import { concatBytes } from "../base/bytes.js";
import { CheckpointError } from "../base/errors.js";

/** A WebCrypto `CryptoKey`, described by its shape so that these types need no DOM. */
export interface WebCryptoKey {
  readonly algorithm: { readonly name: string };
  readonly usages: readonly string[];
}

/** An AES-GCM key that can encrypt and decrypt, or its 16, 24 or 32 raw bytes. */
export type EncryptionKey = WebCryptoKey | Uint8Array;

type NativeKey = Awaited<ReturnType<typeof crypto.subtle.importKey>>;

const IV_BYTES = 12;
const utf8 = /* @__PURE__ */ new TextEncoder();

/** AES-GCM with a random IV. A row's stored key is its additional data, so a value opens under no other key or scope. */
export class Cipher {
  #key: EncryptionKey;
  readonly #storedKey: (rowKey: string) => string;

  constructor(key: EncryptionKey, storedKey: (rowKey: string) => string) {
    this.#storedKey = storedKey;
    const usable =
      key instanceof Uint8Array
        ? [16, 24, 32].includes(key.length)
        : key?.algorithm?.name === "AES-GCM" && key.usages.includes("encrypt") && key.usages.includes("decrypt");
    if (!usable) {
      const message = "encryption.key must be 16, 24 or 32 bytes, or an AES-GCM CryptoKey that encrypts and decrypts.";
      throw new CheckpointError("invalid_argument", message);
    }
    if (typeof crypto === "undefined" || !crypto.subtle) {
      throw new CheckpointError("unavailable", "Encryption needs WebCrypto. Serve the page over HTTPS.");
    }
    this.#key = key instanceof Uint8Array ? new Uint8Array(key) : key;
  }

  // The key is kept, not its promise: a Worker cannot await a promise from an earlier request.
  async #native(): Promise<NativeKey> {
    if (this.#key instanceof Uint8Array) {
      const raw = new Uint8Array(this.#key);
      this.#key = await crypto.subtle.importKey("raw", raw, "AES-GCM", false, ["encrypt", "decrypt"]).catch((cause) => {
        // Chromium has no AES-192.
        const message = `This runtime cannot use an encryption.key of ${raw.length} bytes. Use one of 32.`;
        throw new CheckpointError("unavailable", message, { cause });
      });
    }
    return this.#key as NativeKey;
  }

  async encrypt(rowKey: string, plain: Uint8Array): Promise<Uint8Array> {
    const iv = crypto.getRandomValues(new Uint8Array(IV_BYTES));
    const algorithm = { name: "AES-GCM", iv, additionalData: utf8.encode(this.#storedKey(rowKey)) };
    const sealed = await crypto.subtle.encrypt(algorithm, await this.#native(), plain as Uint8Array<ArrayBuffer>);
    return concatBytes([iv, new Uint8Array(sealed)]);
  }

  async decrypt(rowKey: string, sealed: Uint8Array): Promise<Uint8Array> {
    const bytes = sealed as Uint8Array<ArrayBuffer>;
    const algorithm = {
      name: "AES-GCM",
      iv: bytes.subarray(0, IV_BYTES),
      additionalData: utf8.encode(this.#storedKey(rowKey)),
    };
    return new Uint8Array(await crypto.subtle.decrypt(algorithm, await this.#native(), bytes.subarray(IV_BYTES)));
  }
}
