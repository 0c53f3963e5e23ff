import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { hubOn } from "../../support/sync.js";
import { Clock } from "../chat/clock.js";
import { buildGraph, marksIn } from "./graph.js";
import { Ledger } from "./ledger.js";
import { Network } from "./network.js";
import { Site } from "./site.js";

/** A hub, three devices, another user's hub, and the network between them. */
export class World {
  #guestBackend = new MemoryBackend();
  log: string[] = [];
  failures: string[] = [];
  /** The site whose code is running, and whose clock therefore tells the time. */
  current;
  /** The hub's rows at an earlier moment. */
  backup = [];
  /** The runs, by the number in their config. */
  runs = new Map();
  /** Whether all faults have ended. */
  isHealed = false;
  guestHub = hubOn(() => new EdgeSaver(this.#guestBackend));
  #marks = 0;
  #names = new Map();

  constructor(random, setup) {
    this.setup = setup;
    this.clock = new Clock(random.below(2 ** 30));
    this.ledger = new Ledger(setup);
    this.network = new Network(this, random, setup.faultRate);
    this.builder = buildGraph(setup, (...call) => this.#execute(...call));
    this.sites = Object.entries(setup.sites).map(([name, traits]) => new Site(this, name, traits));
    [this.hub, ...this.devices] = this.sites;
    this.current = this.hub;
  }

  newMark() {
    return `#${++this.#marks}`;
  }

  /** A short name for the log, where a conflict copy's id is long. */
  nameOf = (threadId) => {
    if (!this.#names.has(threadId)) this.#names.set(threadId, `copy${this.#names.size}`);
    return this.setup.threads.includes(threadId) ? threadId : this.#names.get(threadId);
  };

  fail(message) {
    if (this.failures.push(message) <= 5) this.log.push(`FAILED: ${message}`);
  }

  isQuiet = () => this.sites.every(({ processes }) => [...processes].every(({ open }) => open <= 0));

  /** Lets events happen until every call has ended, and resolves to the result of this one. */
  async finish(call?) {
    return (await Promise.all([call, this.clock.run(Infinity, this.isQuiet)]))[0];
  }

  /** Follows a call to its end, which must be a success, or an error that `explains` accepts. */
  track(site, process, label, call, explains?) {
    this.log.push(`${site.name}: ${label}`);
    this.current = site;
    process.open++;
    const onError = (error) => {
      this.log.push(`  ${site.name}: ${label} threw ${error?.code ?? error?.message}`);
      if (!process.isDead && !explains?.(error)) this.fail(`${label} threw ${error?.stack}`);
    };
    return call()
      .then((outcome) => this.log.push(`  ${site.name}: ${label} ended ${outcome ?? ""}`.trimEnd()), onError)
      .finally(() => process.open--);
  }

  async #execute(name, config, log, isTool) {
    const run = this.runs.get(config.configurable.run);
    const { site, process, threadId, onNode } = run;
    do await process.turn();
    while (site.isSlow);
    const mark = this.newMark();
    if (isTool) this.ledger.tools.ran(config.configurable["__pregel_task_id"], run, mark);
    if (name === "left" || name === "right") {
      const tuple = await site.saver.getTuple({ configurable: { thread_id: threadId } });
      this.ledger.executions.set(mark, { site, siblings: marksIn(tuple?.pendingWrites) });
    }
    if (name !== "inner") await onNode(log);
    return mark;
  }
}
