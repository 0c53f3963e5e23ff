import type { Operation, PutOperation, SearchOperation } from "@langchain/langgraph-checkpoint";
import { optionsOf, requireCount, toId } from "../../base/arguments.js";
import { invalidArgument } from "../../base/errors.js";
import type { Data } from "../../codec/data.js";
import { pathOf, type Query } from "../../items/index.js";
import type { ValueCodec } from "../values.js";
import { filterOf } from "./filter.js";
import { labelsOf } from "./labels.js";
import { type Listing, listingOf } from "./listing.js";
import { type PutOptions, ttlMsOf } from "./options.js";
import { type Selector, selectorsOf, textsOf } from "./texts.js";

export interface PutRequest {
  readonly kind: "put";
  readonly path: string;
  readonly value: Data;
  readonly texts: readonly string[];
  readonly ttlMs: number | undefined;
}

/** An operation, checked and copied, so that it owns no object of the caller's. */
export type Request =
  | PutRequest
  | { readonly kind: "delete"; readonly path: string }
  | { readonly kind: "get"; readonly path: string }
  | { readonly kind: "search"; readonly query: Query; readonly text: string | undefined }
  | { readonly kind: "list"; readonly listing: Listing };

export interface Settings {
  readonly values: ValueCodec;
  /** The fields to embed by default, if the store has an index. */
  readonly fields: readonly Selector[] | undefined;
  readonly ttlMs: number | undefined;
}

function putOf(path: string, operation: PutOperation & { options?: PutOptions }, settings: Settings): PutRequest {
  const { value, index } = operation;
  const { ttl } = optionsOf(operation.options, "put", { ttl: true });
  if (value === undefined) throw invalidArgument("The item's value is missing. Pass an object, or null to delete it.");
  // First, since it refuses the cycles that the search for texts would not survive.
  const data = settings.values.dump(value, "value");
  const fields = index === false ? [] : index === undefined || index === null ? undefined : selectorsOf(index, "index");
  return {
    kind: "put",
    path,
    value: data,
    texts: settings.fields ? textsOf(value, fields ?? settings.fields) : [],
    ttlMs: ttl === undefined ? settings.ttlMs : ttlMsOf(ttl, "ttl"),
  };
}

function searchOf(
  { namespacePrefix, filter, offset, limit, query: text }: SearchOperation,
  values: ValueCodec,
): Request {
  if (typeof (text ?? "") !== "string") throw invalidArgument("query must be a string.");
  const query = {
    prefix: labelsOf(namespacePrefix, true),
    filter: filterOf(values, filter),
    offset: requireCount(offset ?? 0, "offset", 0),
    limit: requireCount(limit ?? 10, "limit", 0),
  };
  return { kind: "search", query, text };
}

export function requestOf(operation: Operation, settings: Settings): Request {
  if (typeof operation === "object" && operation !== null) {
    if ("namespacePrefix" in operation) return searchOf(operation, settings.values);
    if ("namespace" in operation) {
      const path = pathOf(labelsOf(operation.namespace, false), toId(operation.key, "The item's key"));
      if (!("value" in operation)) return { kind: "get", path };
      return operation.value === null ? { kind: "delete", path } : putOf(path, operation, settings);
    }
    if (["matchConditions", "maxDepth", "limit", "offset"].some((field) => field in operation)) {
      return { kind: "list", listing: listingOf(operation) };
    }
  }
  throw invalidArgument("An operation must be a get, a put, a search or a listing of namespaces.");
}
