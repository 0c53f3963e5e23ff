/** A number for one of the package's types, or the name that a user gave to theirs. */
export type Tag = number | string;

// These numbers and names are part of the stored format. Add to them; never change or reuse one.

export const LIST = 0;
export const RECORD = 1;
/** `[BLOB, position]`: the value in that blob. */
export const BLOB = 2;
/** `[TEXT, position]`: the longest string in that blob. */
export const TEXT = 3;
/** `[RUN, position, count]`, in a list: one item from each of those blobs. */
export const RUN = 4;
/** `[GROUP, position]`, in a list or as a key: the items or entries in that blob. */
export const GROUP = 5;
/** `[SLICE, position, start, length]`: part of that blob's content. Since format 2, as are the joins. */
export const SLICE = 6;
/** `[JOINED_TEXT, length, list]`: the strings in the list, end to end. */
export const JOINED_TEXT = 7;

export const NULL_PROTOTYPE_RECORD = 8;
export const DATE = 9;
export const REGEXP = 10;
export const WEB_URL = 11;
export const MAP = 12;
export const SET = 13;
export const ERROR = 14;
export const ARRAY_BUFFER = 15;
/** The output of a user's serializer. */
export const SERIALIZED = 16;
export const WEB_BLOB = 17;
export const WEB_FILE = 18;
export const SEND = 19;
export const OVERWRITE = 20;
export const DELTA_SNAPSHOT = 21;
export const COMMAND = 22;
/** `[JOINED_BYTES, length, list]`: the bytes in the list, end to end. */
export const JOINED_BYTES = 23;
/** What a prune has left of a blob whose content is still sliced. Since format 3. */
export const REMNANT = 24;
/** Message classes count up from here, views on an ArrayBuffer from `FIRST_VIEW`, and prompts from `FIRST_PROMPT`. */
export const FIRST_MESSAGE = 32;
export const FIRST_VIEW = 64;
/** Since format 2. */
export const FIRST_PROMPT = 96;

/** Keys and channel names that nearly every record repeats, stored as their index here. */
export const COMMON_NAMES: readonly string[] = (
  "id content messages __start__ v ts channel_versions versions_seen __input__ source step parents name args type " +
  "tool_calls tool_call_id value branch:to:tools branch:to:model branch:to:agent branch:to:model_request tools " +
  "__pregel_tasks __interrupt__ __resume__ __error__ additional_kwargs response_metadata usage_metadata status " +
  "metadata artifact input_tokens output_tokens total_tokens counters_since_delta_snapshot delta_writes_versioned " +
  "model model_request jumpTo bytes"
).split(" ");
