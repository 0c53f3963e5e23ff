import { idIfGiven, optionsOf } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import type { EdgeSaver } from "../langgraph/saver.js";
import { saverReader } from "./read/reader.js";
import { remoteReader } from "./remote.js";
import { mount } from "./view/mount.js";

export interface InspectOptions {
  /** Shows only this thread, without the list of threads and the store's items. */
  readonly threadId?: string | undefined;
  /** Is given the config of the checkpoint that the user opens, and `undefined` when that is closed. */
  readonly onSelect?:
    | ((
        config: { configurable: { thread_id: string; checkpoint_ns: string; checkpoint_id: string } } | undefined,
      ) => void)
    | undefined;
  /** With a URL, makes the requests, for instance to add a header. */
  readonly fetch?: ((url: string) => Promise<Response>) | undefined;
}

/**
 * Shows what a saver holds inside an element, and follows its changes. It only reads. For a saver on a server, pass the
 * URL of its `inspectorServer`. Returns the function that removes it.
 *
 * @example
 * const remove = inspect(saver, document.querySelector("#debug")!);
 */
export function inspect(
  source: EdgeSaver | string | URL,
  // An element of a page, described by its shape so that these types need no DOM.
  element: { append(node: never): unknown },
  options: InspectOptions = {},
): () => void {
  const { threadId, onSelect, fetch } = optionsOf(options, "inspect", { threadId: true, onSelect: true, fetch: true });
  const parent = element as Element | null;
  if (!parent?.ownerDocument) throw invalidArgument("The second argument of inspect must be an element of a page.");
  const isRemote = typeof source === "string" || source instanceof URL;
  const reader = isRemote
    ? remoteReader(new URL(source, parent.baseURI), fetch ?? ((url) => globalThis.fetch(url)))
    : saverReader(source, "The first argument of inspect, unless it is a URL,");
  return mount(parent, { reader, isMetered: isRemote, threadId: idIfGiven(threadId, "threadId"), onSelect });
}
