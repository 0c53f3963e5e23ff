// The graph under test. Each entry that a node logs has a checksum of the log that it saw, so a mixed history shows.
import { crc32 } from "node:zlib";
import { Annotation, DeltaChannel, END, START, StateGraph } from "@langchain/langgraph/web";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { secret } from "../../support/secrets.js";
import { seeded } from "../../support/seeded.js";

/** What an input can ask for, after its mark. */
export const REQUESTS = ["reply", "reply", "reply", "long", "ask", "both", "nest", "nest-ask", "flaky"];
/** The text of an input that the reducer refuses once the thread has a log, so that its run is rolled back. */
export const REFUSED = secret("refused");

function concat(old, added) {
  if (old.length > 0 && added.some((entry) => entry.includes(REFUSED))) throw new Error("Planned refusal");
  return [...old, ...added];
}
const STATES = {
  plain: Annotation.Root({ log: Annotation({ reducer: concat, default: () => [] }), file: Annotation() }),
  delta: Annotation.Root({
    log: () => new DeltaChannel((old, writes) => writes.reduce(concat, old ?? []), { snapshotFrequency: 5 }),
    file: Annotation(),
  }),
};

const checksum = (log) => crc32(log.join());
/** Too long for one row of a store with tight limits, even when compressed. */
const noise = (seed) => Buffer.from(seeded(seed).bytes(6000)).toString("base64");
/** Each has a secret in another place, so one that is stored as an edit of another needs a different part of it. */
const edits = [1, 2, 3].map((i) => noise(3).slice(0, 2000 * i) + secret(i) + noise(3).slice(2000 * i + 400));
const quotes = [4, 5].map((i) => ({ text: noise(1).slice(0, 400), key: secret(i) }));
export const FILES = [noise(1).slice(0, 400), noise(3), ...edits, ...quotes];
const requestOf = (log) => log.findLast((entry) => !entry.includes(" saw "))?.split(" ")[1];

/** A mark, such as `#12`, names one input, answer or execution of a node. */
export function marksIn(value): string[] {
  return JSON.stringify(value ?? "").match(/#\d+/g) ?? [];
}

/** The first entry that was logged after another history than this one. */
export function misplacedEntry(log) {
  return log.find((entry) => {
    const [, count, sum] = / saw (\d+) (\d+)/.exec(entry) ?? [];
    return count !== undefined && checksum(log.slice(0, Number(count))) !== Number(sum);
  });
}

/** Whether a node does what a person has approved, which must happen only once. */
const isTool = (name, log) =>
  name === "left" || name === "right" || (name === "inner" && requestOf(log) === "nest-ask");

/** `execute` is called as each node is about to end, and resolves to the mark of its entry. */
export function buildGraph({ state, subgraphMemory }, execute) {
  const node =
    (name, work?) =>
    async ({ log }, config) => {
      const said = (await work?.(log, config)) ?? "";
      const mark = await execute(name, config, log, isTool(name, log));
      if (name === "flaky" && Number(mark.slice(1)) % 2) throw new Error(`Planned failure ${mark.slice(1)}`);
      const entry = `${mark} ${name} saw ${log.length} ${checksum(log)} ${said}`;
      // Old files come back, so a turn can refer to a value that another store has pruned.
      return { log: [entry], ...(name === "reply" && { file: FILES[checksum(log) % FILES.length] }) };
    };
  const ask = (_, config) => interrupt(config, "Go on?");
  const subgraph = new StateGraph(STATES[state])
    .addNode(
      "inner",
      node("inner", (log, config) => (requestOf(log) === "nest-ask" ? ask(log, config) : "")),
    )
    .addEdge(START, "inner")
    .compile({ checkpointer: subgraphMemory || undefined });
  const nest = async (log, config) => {
    const inner = (await subgraph.invoke({ log: [`- ${requestOf(log)}`] }, config)).log;
    return marksIn(inner.at(-1)).join(" ");
  };
  const ROUTES = {
    reply: "reply",
    long: "long",
    ask: "left",
    both: ["left", "right"],
    nest: "nest",
    "nest-ask": "nest",
    flaky: "flaky",
  };
  return new StateGraph(STATES[state])
    .addNode("reply", node("reply"))
    .addNode(
      "long",
      node("long", (log) => noise(checksum(log))),
    )
    .addNode("flaky", node("flaky"))
    .addNode("left", node("left", ask))
    .addNode("right", node("right", ask))
    .addNode("nest", node("nest", nest))
    .addConditionalEdges(START, ({ log }) => ROUTES[requestOf(log)] ?? END);
}
