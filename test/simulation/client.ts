import { DeltaSnapshot, WRITES_IDX_MAP } from "@langchain/langgraph-checkpoint";
import { expect } from "vitest";
import { at, collect, whole } from "../support/checkpoints.js";
import { print, printCheckpoint } from "./model.js";

/** An actor's reads and writes of one thread. Each read is checked, and each acknowledged write is logged. */
export class Client {
  #world;
  #actor;
  #threadId;

  constructor(world, actor, threadId) {
    this.#world = world;
    this.#actor = actor;
    this.#threadId = threadId;
  }

  /** The latest checkpoint of a namespace. */
  async get(ns) {
    this.#world.operations++;
    const tuple = await this.#actor.saver.getTuple(at(this.#threadId, undefined, ns));
    return tuple && this.#checked(tuple);
  }

  async list(config = whole(this.#threadId), options?) {
    this.#world.operations++;
    return (await collect(this.#actor.saver.list(config, options))).map((tuple) => this.#checked(tuple));
  }

  async lastBefore(ns, id) {
    const [tuple] = await this.list(at(this.#threadId, undefined, ns), { before: at(this.#threadId, id), limit: 1 });
    return tuple;
  }

  /** With a `seed`, the checkpoint holds a snapshot of the DeltaChannel `log`. */
  async put({ ns, id, parent, parents, source, run, values, seed }) {
    const snapshot = seed && new DeltaSnapshot([seed]);
    const versions = { messages: 1, files: 1, log: 1 };
    const checkpoint = {
      v: 4,
      id,
      channel_values: { ...values, ...(snapshot && { log: snapshot }) },
      channel_versions: versions,
    };
    const metadata = { source, parents, ...(!snapshot && { counters_since_delta_snapshot: { log: [1, 1] } }) };
    this.#world.texts.set(id, printCheckpoint(checkpoint, metadata, parent));
    try {
      await this.#actor.saver.put(at(this.#threadId, parent, ns), checkpoint, metadata, versions);
    } catch (error) {
      if (error.code === "conflict" && !snapshot) this.#log({ refused: "parent", parent });
      throw error;
    }
    this.#log({ checkpoint: { ns, id, parent, parents, run, seed: snapshot && print(snapshot) } });
  }

  async putWrites(ns, checkpointId, taskId, pairs) {
    const writes = pairs.map(([channel, value], index) => ({
      checkpointId,
      taskId,
      channel,
      index: WRITES_IDX_MAP[channel] ?? index,
      text: print([taskId, channel, value]),
    }));
    await this.#actor.saver.putWrites(at(this.#threadId, checkpointId, ns), pairs, taskId, taskId);
    this.#log({ writes });
  }

  #log(event) {
    this.#world.log({ ...event, threadId: this.#threadId, commit: this.#actor.lastCommit });
  }

  /** Whatever else is going on, a checkpoint reads as it was put. */
  #checked(tuple) {
    const { checkpoint, metadata, parentConfig } = tuple;
    const text = printCheckpoint(checkpoint, metadata, parentConfig?.configurable.checkpoint_id);
    if (text !== this.#world.texts.get(checkpoint.id)) expect(text).toBe(this.#world.texts.get(checkpoint.id));
    return tuple;
  }
}
