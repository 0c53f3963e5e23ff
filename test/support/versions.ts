// `npm run test:oldest` runs the Node tests on the oldest LangChain packages. docs/savers.md lists what differs there.
import * as langgraph from "@langchain/langgraph/web";
import { expect, inject } from "vitest";

export const OLDEST: boolean = inject("oldest") ?? false;

/** A state whose messages are in a DeltaChannel. The oldest LangGraph has no StateSchema field for that. */
export const DeltaMessages = OLDEST
  ? langgraph.Annotation.Root({ messages: () => new langgraph.DeltaChannel(langgraph.messagesDeltaReducer) })
  : new langgraph.StateSchema({ messages: langgraph.MessagesDeltaValue });

/** What a run rejects with when a feature needs this version of a package. */
export const needs = (version: string) => ({ code: "unavailable", message: expect.stringContaining(version) });

/** The oldest LangGraph gives a saver no task paths, so the order of a step's stored writes cannot be compared. */
export const inTaskOrder = (list) =>
  OLDEST ? list.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b))) : list;
