// The format in which a response leaves out what its client has. docs/internals/architecture.md describes it.
//
// A chain is a list of texts, such as the items of a JSON array. Each of its beginnings is named by a hash. The marks
// are control characters, which neither JSON nor an event stream has, so a text without marks stands for itself.

/** Lists the names that a client has, apart by spaces. A server sends marks only if it is present. */
export const KNOWN_HEADER = "edge-known";

export const NAME_LENGTH = 14;
/** The name of the chain with no texts. */
export const EMPTY = "00000000000000";

/** Begins a chain with the one whose name follows. */
export const BEGIN = "\u0001";
/** Adds the text before it to the chain, which then has the name that follows. */
export const ADD = "\u0002";
/** Ends the chain, which stands for all of its texts. */
export const END = "\u0003";
