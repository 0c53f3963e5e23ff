import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { type OptionNames, optionsOf } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import type { LongOptions } from "../base/progress.js";
import type { EncryptionKey } from "../storage/cipher.js";
import type { Retention } from "../threads/index.js";
import type { CustomType } from "./values.js";

/** What every saver takes. */
export interface EdgeSaverOptions {
  /** Makes it a store of its own inside the table or database, such as one user's. `undefined` and `""` are refused. */
  readonly scope?: string;
  /** Classes of your own that should come back as themselves. */
  readonly types?: readonly CustomType[] | undefined;
  /** A serializer in place of the saver's own. It gets whole values, so lists are no longer shared by item. */
  readonly serde?: SerializerProtocol | undefined;
  /** Encrypts every record with AES-GCM. A store is encrypted from its first write, or never. */
  readonly encryption?: { readonly key: EncryptionKey } | undefined;
  /** Prunes each thread as it grows. Without it nothing is ever deleted. */
  readonly retention?: Retention | undefined;
  /** The largest channel value or write that is taken. Default: 32 MiB. */
  readonly maxValueBytes?: number | undefined;
  /** About how much memory the saver may keep beside the state of the thread in use. Default: 16 MiB. */
  readonly cacheBytes?: number | undefined;
}

const SAVER_OPTIONS: OptionNames<EdgeSaverOptions> = {
  scope: true,
  types: true,
  serde: true,
  encryption: true,
  retention: true,
  maxValueBytes: true,
  cacheBytes: true,
};

/** The checked options of a saver. `own` names those that its adapter adds. */
export function saverOptions<Options extends EdgeSaverOptions>(
  given: Options | null | undefined,
  owner: string,
  own: NoInfer<OptionNames<Omit<Options, keyof EdgeSaverOptions>>>,
): Options {
  // To remove it without thought would upgrade a store that the caller means to share with an older release.
  if ("format" in Object(given)) {
    throw invalidArgument(
      "The format option is gone: the first write upgrades a store to format 3, which 0.2.0 and older refuse. " +
        "Remove the option once no older release needs the store.",
    );
  }
  return optionsOf(given, owner, { ...SAVER_OPTIONS, ...own } as OptionNames<Options>);
}

/** A thread, as `listThreads` gives it. */
export interface ThreadInfo {
  readonly threadId: string;
  readonly createdAt: Date;
  /** When it was last used. During a long run this may lag by a minute. */
  readonly updatedAt: Date;
  readonly metadata: Record<string, unknown>;
}

export interface ListThreadsOptions {
  /** Only threads whose metadata has these fields, by deep equality. */
  readonly filter?: Record<string, unknown> | undefined;
  readonly limit?: number | undefined;
  /** The last thread of the page before. */
  readonly after?: { readonly threadId: string; readonly updatedAt: Date | string } | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface ListScopesOptions {
  readonly limit?: number | undefined;
  /** The last scope of the page before. */
  readonly after?: string | undefined;
}

export interface SubscribeThreadsOptions {
  /** How often it looks for other savers' changes where the store has no notices, as on D1. Default: 2,000. */
  readonly pollMs?: number | undefined;
}

export interface PruneOptions extends LongOptions {
  /** How many checkpoints of the root namespace stay, counted in list order across branches. At least 1. */
  readonly keepLast: number;
}

export interface DeleteIdleOptions extends LongOptions {
  /** How long a thread must have gone without a write. */
  readonly idleMs: number;
  /** The most threads that one call deletes. Default: 1,000, which fits D1's free limit of queries. */
  readonly limit?: number | undefined;
}

export interface ImportOptions extends LongOptions {
  /** Default: the id in the file. */
  readonly threadId?: string | undefined;
}
