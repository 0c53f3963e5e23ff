import { CheckpointError } from "langgraph-checkpoint-edge";
import { malformed } from "../../src/codec/cbor.js";

function refusalOfParsers() {
  try {
    malformed();
  } catch (error) {
    return String(error);
  }
}

const MALFORMED = refusalOfParsers();
/** Only the runtime can judge the text of a RegExp or a URL, so there the constructor is the check. */
const BAD_TEXT = /^(SyntaxError: Invalid (regular expression|flags)|TypeError: Invalid URL$)/;

function isDeliberate(error) {
  return error instanceof CheckpointError || String(error) === MALFORMED || BAD_TEXT.test(String(error));
}

/**
 * Returns a list that gains each accidental exception, such as a parser's TypeError, that a CheckpointError is made
 * from. It watches the constructor, because `verify` and other calls catch some of these errors and never throw them.
 */
export function watchForAccidents() {
  const accidents = [];
  class Watched extends Error {
    constructor(message, options) {
      super(message, options);
      for (let cause = options?.cause; cause !== undefined; cause = cause?.cause) {
        if (!isDeliberate(cause)) accidents.push(cause);
      }
    }
  }
  Object.setPrototypeOf(CheckpointError, Watched);
  return accidents;
}
