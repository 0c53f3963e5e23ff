import { expect, it, onTestFinished, vi } from "vitest";
import { BUILTIN_CODECS } from "../../src/codec/builtins.js";
import * as tags from "../../src/codec/tags.js";

const build = (tag, fields) => BUILTIN_CODECS.find((codec) => codec.tag === tag).build(fields);
const viewTag = (view) => BUILTIN_CODECS.find((codec) => codec.test(view)).tag;
const bytes = new Uint8Array(3);

it.each([
  ["an error without its fields", tags.ERROR, { own: {} }],
  ["a Date from a BigInt", tags.DATE, { value: 7n }],
  ["a Date without a time", tags.DATE, {}],
  ["a RegExp without a source", tags.REGEXP, { flags: "" }],
  ["a URL from an object", tags.WEB_URL, { value: Object.create(null) }],
  ["a Map of numbers", tags.MAP, { value: [12] }],
  ["a File without a name", tags.WEB_FILE, { type: "", lastModified: 0, bytes }],
  ["a typed array with part of an element", viewTag(new Uint32Array()), { bytes }],
])("refuses the stored form of %s", (_, tag, fields) => {
  expect(() => build(tag, fields)).toThrow("it is not in the expected form");
});

it("names a typed array that the runtime lacks", () => {
  const tag = viewTag(new BigInt64Array());
  vi.stubGlobal("BigInt64Array", undefined);
  onTestFinished(() => void vi.unstubAllGlobals());
  expect(() => build(tag, { bytes })).toThrow("BigInt64Array, which this runtime lacks");
});
