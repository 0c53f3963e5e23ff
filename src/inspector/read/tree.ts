import { type Data, fieldOf } from "../../codec/data.js";
import type { SaverCore } from "../../langgraph/core.js";
import {
  type PageBounds,
  readPlaces,
  type Snapshot,
  subgraphCheckpoints,
  surveyCheckpoints,
  type Tuple,
} from "../../threads/index.js";
import { type CheckpointRow, PAGE, type Subgraph, type Tree } from "../api.js";
import { clip } from "../format.js";
import { changesOf } from "./changes.js";
import { previewOf, typedPreview } from "./previews.js";
import { deserialized, entriesOf, isMessage } from "./shapes.js";
import { nextNodes, openTasks, openTuple } from "./tasks.js";

type Described = Pick<CheckpointRow, "step" | "label" | "summary" | "flag">;

function summarize(tuple: Tuple, parent: Tuple | undefined): string {
  const changes = changesOf(tuple, parent);
  const message = changes.findLast(({ sign, value }) => sign === "+" && isMessage(value));
  if (message) return typedPreview(message.value);
  const last = changes.findLast(({ sign }) => sign === "+") ?? changes.at(-1);
  if (!last) return "No change";
  return `${last.sign === "+" ? "" : "Removes "}${clip(last.path, 60)}: ${previewOf(last.value)}`;
}

function describe(tuple: Tuple, parent: Tuple | undefined): Described {
  const [step, source] = [fieldOf(tuple.metadata, "step"), fieldOf(tuple.metadata, "source")];
  const followsInput = fieldOf(parent?.metadata, "source") === "input";
  const nodes = followsInput ? "start" : (parent && nextNodes(parent).join(", ")) || "step";
  const open = openTasks(tuple).map(({ kind }) => kind);
  return {
    step: typeof step === "number" ? step : undefined,
    label: clip(typeof source === "string" && source !== "loop" ? source : nodes, 60),
    summary: source === "input" ? "A run begins" : summarize(tuple, parent),
    flag: (["error", "interrupt"] as const).find((kind) => open.includes(kind)),
  };
}

/** The subgraphs that ran directly within `ns`, by the id of their checkpoint there. Some name none. */
async function subgraphsOf(
  { values }: SaverCore,
  snapshot: Snapshot,
  ns: string,
  from: string,
): Promise<Map<Data, Subgraph[]>> {
  const counts = new Map<Data, Map<string, number>>();
  for await (const child of subgraphCheckpoints(snapshot, ns, from)) {
    const parents = new Map(entriesOf(fieldOf(await deserialized(values, child.metadata), "parents")));
    if ([...parents.keys()].some((around) => around.length > ns.length)) continue;
    const id = parents.get(ns) ?? (ns === "" ? child.root : undefined);
    const within = counts.get(id) ?? new Map<string, number>();
    counts.set(id, within.set(child.ns, (within.get(child.ns) ?? 0) + 1));
  }
  return new Map(
    [...counts].map(([id, within]) => [id, [...within].map(([name, checkpoints]) => ({ ns: name, checkpoints }))]),
  );
}

export async function readTree(core: SaverCore, threadId: string, ns: string, bounds: PageBounds): Promise<Tree> {
  const { threads, values } = core;
  const outline = await threads.read(threadId, async (snapshot) => {
    const page = await readPlaces(snapshot, ns, bounds, PAGE);
    const from = page.older === undefined ? "" : (page.places.at(-1) as string);
    return { ...page, subgraphs: await subgraphsOf(core, snapshot, ns, from) };
  });
  if (!outline) return { rows: [], detached: [] };
  const { places, hasNewer, older, subgraphs } = outline;

  const rows = new Map<string, CheckpointRow>();
  const setRow = ({ id, parent }: Pick<Tuple, "id" | "parent">, described: Described): void => {
    rows.set(id, { id, parent, ...described, subgraphs: subgraphs.get(id) ?? [] });
  };
  // A checkpoint is described once its parent comes by, which is why one more than the page is read.
  let children: Tuple[] = [];
  const wanted = older === undefined ? places : [...places, older];
  for await (const found of surveyCheckpoints(threads.internals.session, threadId, ns, wanted)) {
    const tuple = found.tuple && (await openTuple(values, found.tuple));
    for (const child of children) if (child.parent === found.id) setRow(child, describe(child, tuple));
    children = children.filter(({ parent }) => parent !== found.id);
    if (found.place === older) break;
    // It is set now in any case, to keep its place in the order.
    setRow(found, { label: "", summary: found.damage?.message ?? "", flag: found.damage && "damaged" });
    if (tuple) children.push(tuple);
  }
  for (const child of children) setRow(child, describe(child, undefined));
  return {
    rows: [...rows.values()],
    newer: hasNewer ? { after: places[0] } : undefined,
    older: older === undefined ? undefined : { before: places.at(-1) },
    detached: subgraphs.get(undefined) ?? [],
  };
}
