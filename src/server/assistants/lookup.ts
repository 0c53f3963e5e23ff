import { quote } from "../../base/errors.js";
import type { Graph } from "../../pregel/index.js";
import type { ServerContext } from "../context.js";
import { HttpError } from "../http/errors.js";
import type { Assistant } from "./store.js";

// Each graph is an assistant under its own name. Nothing about that one is stored, so it has no date.

const EPOCH = "1970-01-01T00:00:00.000Z";
/** It is part of a key. */
export const MAX_ID_LENGTH: number = 200;

export function assistantOfGraph(id: string): Assistant {
  const identity = { assistant_id: id, graph_id: id, name: id, version: 1, created_at: EPOCH, updated_at: EPOCH };
  return { ...identity, config: {}, context: {}, metadata: { created_by: "system" } };
}

export function noAssistant(id: string): HttpError {
  return new HttpError(404, "assistant_not_found", `There is no assistant ${quote(id)}.`);
}

export async function findAssistant({ graphs, assistants }: ServerContext, id: string): Promise<Assistant | undefined> {
  if (graphs.has(id)) return assistantOfGraph(id);
  return id.length > MAX_ID_LENGTH ? undefined : assistants.get(id);
}

export async function requireAssistant(server: ServerContext, id: string): Promise<Assistant> {
  const assistant = await findAssistant(server, id);
  if (!assistant) throw noAssistant(id);
  return assistant;
}

/** A deploy may have removed the graph of a stored assistant. */
export function requireGraph({ graphs }: ServerContext, id: string): Graph {
  const graph = graphs.get(id);
  if (graph) return graph;
  throw new HttpError(404, "graph_not_found", `This server has no graph ${quote(id)}.`);
}
