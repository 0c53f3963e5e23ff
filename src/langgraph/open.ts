import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import type { Backend } from "../backend/backend.js";
import { ScopedBackend } from "../backend/scoped.js";
import { nestedOptions, requireCount, scopeOf } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import { forgetRuns } from "../runs/index.js";
import { Cipher } from "../storage/cipher.js";
import { RecordStore } from "../storage/record-store.js";
import { ThreadStore } from "../threads/index.js";
import { carrierFinder } from "./approvals/carriers.js";
import type { SaverCore } from "./core.js";
import type { EdgeSaverOptions } from "./options.js";
import { stepAfter } from "./shared-step.js";
import { ValueCodec } from "./values.js";

const MIB = 1024 * 1024;

/** Checks a saver's options, and builds its layers on a backend. It does no I/O. */
export function openCore(
  backend: Backend,
  options: EdgeSaverOptions,
  Saver: new (backend: Backend, options: EdgeSaverOptions) => BaseCheckpointSaver,
): SaverCore {
  if (typeof backend?.read !== "function" || typeof backend.commit !== "function" || !backend.limits) {
    throw invalidArgument("EdgeSaver needs a Backend: an object with read, commit and limits.");
  }
  const maxSize = requireCount(options.maxValueBytes ?? 32 * MIB, "maxValueBytes", 1);
  const cacheBytes = requireCount(options.cacheBytes ?? 16 * MIB, "cacheBytes", 0);
  const retention = nestedOptions(options.retention, "retention", { keepLast: true, onError: true });
  if (retention) requireCount(retention.keepLast, "retention.keepLast", 1);
  const encryption = nestedOptions(options.encryption, "encryption", { key: true });
  const scoped = new ScopedBackend(backend, scopeOf(options));
  const cipher = encryption && new Cipher(encryption.key, scoped.storedKey);
  const records = new RecordStore(scoped, cipher);
  const values = new ValueCodec(maxSize, options.types ?? [], options.serde ?? undefined);
  const findCarriers = carrierFinder(values);
  const threads = new ThreadStore(records, { cacheBytes, maxSize, forgetRuns, findCarriers, retention });
  const { types, serde } = options;
  return {
    threads,
    records,
    values,
    stepAfter: (threadId, stored) => stepAfter({ threads, values }, threadId, stored),
    twin: (other) => new Saver(other, { types, serde, maxValueBytes: maxSize }),
  };
}
