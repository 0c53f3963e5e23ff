import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { hasMemory } from "./model.js";

const MAX_NESTING = 2;

/** Where a graph stands, from the checkpoint that it loaded, if any. `parents` is as in LangGraph's metadata. */
function graphAt(ns, parents, tuple) {
  const { messages = [], files = {} } = tuple?.checkpoint.channel_values ?? {};
  return { ns, parents, tip: tuple?.checkpoint.id, values: { messages, files }, unsaved: [] };
}

/** One invocation of a graph with subgraphs, as the calls that LangGraph would make for it. */
export class Run {
  #client;
  #random;
  #world;
  #id;
  /** Under durability "async" a graph goes on before its checkpoints are put, so its subgraphs can overtake them. */
  #async;
  /** In some such runs, a graph puts nothing until its subgraph has ended. */
  #lagging;
  /** The root graph, and the subgraphs that are running inside it. */
  #stack = [];
  /** In a replay, the root checkpoint that it started from, and the subgraphs that have gone back to that point. */
  #replay;
  #stopped = false;

  constructor(world, client, random) {
    this.#world = world;
    this.#client = client;
    this.#random = random;
    this.#id = world.nextId();
    this.#async = random.below(2) === 0;
    this.#lagging = this.#async && random.below(2) === 0;
  }

  /** Goes on from the latest checkpoint. `node` may change the values in place, and returns the messages to add. */
  async turn(steps, node?) {
    await this.#enter(graphAt("", {}, await this.#client.get("")), (graph) => this.#steps(graph, steps, "loop", node));
  }

  /** Runs again from a root checkpoint. */
  async replay(tuple) {
    this.#replay = { from: tuple.checkpoint.id, rewound: new Set() };
    const source = this.#random.pick(["loop", "fork", "update"]);
    await this.#enter(graphAt("", {}, tuple), (graph) => this.#steps(graph, 1 + this.#random.below(2), source));
  }

  /** Goes on inside a subgraph. `tuples` are the checkpoints of the graphs around it, from the root in, and its own. */
  async resume([tuple, ...inner], source) {
    const graph = graphAt(tuple.config.configurable.checkpoint_ns, tuple.metadata.parents, tuple);
    await this.#enter(graph, async () => {
      if (inner.length > 0) await this.resume(inner, source);
      else await this.#steps(graph, source === "update" ? 1 : 1 + this.#random.below(2), source);
      // `updateState` on a subgraph moves no graph around it.
      if (inner.length > 0 && source !== "update" && !this.#stopped) await this.#step(graph, "loop");
    });
  }

  async #enter(graph, work) {
    this.#stack.push(graph);
    await work(graph);
    await this.#save(graph, Infinity);
    this.#stack.pop();
  }

  async #steps(graph, steps, source, node?) {
    for (let step = 0; step < steps; step++) {
      const calls = graph.tip && source === "loop" && this.#stack.length <= MAX_NESTING && this.#random.below(4) === 0;
      if (calls) await this.#callSubgraph(graph);
      if (this.#stopped) return;
      await this.#step(graph, source, node);
      source = "loop";
    }
  }

  async #callSubgraph(outer) {
    const random = this.#random;
    const path = `${outer.ns}${outer.ns && "|"}${random.pick(["x", "x", "y"])}:${this.#world.nextId()}`;
    const ns = random.below(2) ? path : path.replaceAll(/:[^|]*/g, "");
    const rewinds = hasMemory(ns) && this.#replay && !this.#replay.rewound.has(ns);
    this.#replay?.rewound.add(ns);
    const tuple = await (rewinds ? this.#client.lastBefore(ns, this.#replay.from) : this.#client.get(ns));
    await this.#enter(graphAt(ns, { ...outer.parents, [outer.ns]: outer.tip }, tuple), async (graph) => {
      await this.#step(graph, "input");
      await this.#steps(graph, random.below(3), "loop");
      const outcome = random.below(8);
      if (this.#stopped) return;
      if (outcome === 0) await this.#interrupt();
      else if (outcome < (outer.unsaved.length > 0 ? 5 : 2)) await this.#crash(graph);
    });
  }

  async #interrupt() {
    this.#stopped = true;
    for (const { ns, tip } of this.#stack.toReversed()) {
      await this.#client.putWrites(ns, tip, "asker", [["__interrupt__", { value: text(this.#random) }]]);
    }
  }

  /** Leaves the thread as a prune can find it in mid-run: the subgraph is stored, and what it overtook is not. */
  async #crash(subgraph) {
    this.#stopped = true;
    await this.#save(subgraph, Infinity);
    for (const graph of this.#stack) graph.unsaved = [];
  }

  async #step(graph, source, node = (values) => this.#newMessages(values)) {
    const random = this.#random;
    const { ns, parents, tip: parent, values } = graph;
    const added = node(values);
    const writes = [
      ["messages", random.below(4) ? added : [...values.messages, ...added]],
      ["log", text(random)],
    ];
    const written = parent && this.#client.putWrites(ns, parent, `task-${this.#world.nextId()}`, writes);
    if (random.below(2)) await written;
    // As the reducer does, after the write has been handed over.
    for (const message of added) message.id ??= `m-${this.#world.nextId()}`;
    values.messages.push(...added);
    graph.tip = this.#world.nextId();
    const seed = !parent || random.below(3) === 0 ? text(random) : undefined;
    const state = { ...values, messages: [...values.messages] };
    graph.unsaved.push({ ns, id: graph.tip, parent, parents, source, run: this.#id, values: state, seed });
    const [wrote, saved] = await Promise.allSettled([written, this.#saveSome()]);
    if (wrote.reason ?? saved.reason) throw wrote.reason ?? saved.reason;
  }

  async #saveSome() {
    for (const graph of this.#lagging ? this.#stack.slice(-1) : this.#stack.toReversed()) {
      await this.#save(graph, this.#async ? this.#random.pick([0, 0, 1, 2]) : Infinity);
    }
  }

  /** Each graph puts its own checkpoints in order. */
  async #save(graph, count) {
    for (const checkpoint of graph.unsaved.splice(0, count)) await this.#client.put(checkpoint);
  }

  #newMessages({ messages }) {
    const random = this.#random;
    const count = random.below(12) === 0 && messages.length < 60 ? 30 : 1 + random.below(2);
    return Array.from({ length: count }, () => {
      const id = random.below(2) ? `m-${this.#world.nextId()}` : undefined;
      const Message = random.pick([HumanMessage, AIMessage, ToolMessage]);
      return new Message({ content: text(random), id, tool_call_id: "call" });
    });
  }
}

/** From few enough texts that old ones come back, and of sizes on each side of every threshold. */
export function text(random) {
  const length = random.below(100) === 0 ? 5000 * (1 + random.below(4)) : random.pick([4, 40, 150, 150, 600]);
  return String(random.below(30)).padEnd(length, "~");
}
