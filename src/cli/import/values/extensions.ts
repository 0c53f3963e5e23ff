import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import type { Fields } from "../../../codec/type-codec.js";
import { unpack } from "./msgpack.js";
import { fromPython } from "./python.js";

// The extension types of Python's JsonPlusSerializer. Each holds more msgpack.
const [SINGLE_ARG, POSITIONAL, KEYWORDS, METHOD, PYDANTIC_V1, PYDANTIC_V2, NUMPY, DELTA_SNAPSHOT] = [
  0, 1, 2, 3, 4, 5, 6, 7,
];

/** By numpy's `dtype.str`. */
const TYPED_ARRAYS: ReadonlyMap<unknown, new (buffer: ArrayBuffer) => ArrayBufferView> = new Map(
  Object.entries({
    "|i1": Int8Array,
    "<i2": Int16Array,
    "<u2": Uint16Array,
    "<i4": Int32Array,
    "<u4": Uint32Array,
    "<i8": BigInt64Array,
    "<u8": BigUint64Array,
    "<f4": Float32Array,
    "<f8": Float64Array,
  }),
);

function fromNumpy([dtype, shape, order, bytes]: [string, number[], string, Uint8Array<ArrayBuffer>]): Fields {
  const Typed = TYPED_ARRAYS.get(dtype);
  return { dtype, shape, order, data: Typed ? new Typed(bytes.buffer) : bytes };
}

function fromExtension(code: number, data: Uint8Array): unknown {
  if (code < SINGLE_ARG || code > DELTA_SNAPSHOT) return { extension: code, data: new Uint8Array(data) };
  const content = fromMsgpack(data);
  if (code === DELTA_SNAPSHOT) return new DeltaSnapshot(content);
  if (code === NUMPY) return fromNumpy(content as never);
  const [module, name, given] = content as [string, string, unknown];
  if (code === POSITIONAL) return fromPython({ module, name, args: given as unknown[] });
  // A pydantic RootModel has a value in the place of its fields.
  const hasFields = [KEYWORDS, PYDANTIC_V1, PYDANTIC_V2].includes(code) && typeof given === "object" && given !== null;
  if (code === METHOD || !hasFields) return fromPython({ module, name, args: [given] });
  return fromPython({ module, name, kwargs: given as Fields });
}

export function fromMsgpack(bytes: Uint8Array): unknown {
  return unpack(bytes, fromExtension);
}
