// The reference: a thread as plain lists, with whole values as text. It follows docs/reference.md, and shares no code
// with the engine.

/** A value as text, so that the model holds no object that a saver has seen. */
export function print(value) {
  if (typeof value !== "object" || value === null) return `${value}`;
  if (value instanceof Uint8Array) return value.join();
  if (value.getType) return `${value.constructor.name}(${value.id} ${value.content} ${print(value.additional_kwargs)})`;
  let text = Array.isArray(value) ? "[" : "{";
  for (const key in value) text += `${key}:${print(value[key])},`;
  return `${text}}`;
}

export function printCheckpoint(checkpoint, metadata, parent) {
  return print([checkpoint.id, parent, checkpoint.channel_values, checkpoint.channel_versions, metadata]);
}

/** One thread. No method changes it, so many possible histories can share their past. */
export class ThreadModel {
  /** Oldest first. A pruned checkpoint stays as `gone`, since a DeltaChannel must read as if it were there. */
  checkpoints = [];
  writes = [];
  /** The highest place that the thread has given out. */
  end = "";

  with(changes) {
    return Object.assign(new ThreadModel(), this, changes);
  }

  get stored() {
    return this.checkpoints.filter(({ gone }) => !gone);
  }

  storedIn(ns) {
    return this.stored.filter((each) => each.ns === ns);
  }

  /** The last checkpoint of a namespace that is listed before this one, which is where a replay finds a subgraph. */
  lastBefore(ns, checkpoint) {
    return this.stored.slice(0, this.stored.indexOf(checkpoint)).findLast((each) => each.ns === ns);
  }

  /** The list is sorted by `place`, which is an id. Those that share a place stay in the order that they were put. */
  put(checkpoint) {
    const { id, parent } = checkpoint;
    const byId = !this.stored.some((each) => each.id === parent) || this.#wasOvertaken(checkpoint);
    const end = id > this.end ? id : this.end;
    const placed = { ...checkpoint, place: byId ? id : end, serial: this.checkpoints.length };
    const index = this.checkpoints.findLastIndex(({ place }) => place <= placed.place) + 1;
    return this.with({ checkpoints: this.checkpoints.toSpliced(index, 0, placed), end });
  }

  /**
   * A subgraph has already run in this step or a later one. The place by id must still follow the rest of the
   * namespace, and the steps that the checkpoint itself runs in.
   */
  #wasOvertaken({ id, ns, parents }) {
    const predecessors = this.stored.filter((each) => each.ns === ns || parents[each.ns] === each.id);
    return (
      this.checkpoints.some((each) => Object.values(each.parents).some((step) => step >= id)) &&
      Object.values(parents).every((step) => step < id) &&
      predecessors.every(({ place }) => place < id)
    );
  }

  putWrites(writes) {
    const isLate = this.checkpoints.some(({ id, gone }) => gone && id === writes[0]?.checkpointId);
    return this.with({ writes: [...this.writes, ...writes.map((write) => ({ ...write, isLate }))] });
  }

  /** An ordinary write keeps its first value and a special one its last. Task ids here sort as their paths do. */
  writesOf(id) {
    const slots = new Map();
    for (const write of this.writes.filter(({ checkpointId }) => checkpointId === id)) {
      const slot = `${write.taskId} ${write.index + 10}`;
      if (write.index < 0 || !slots.has(slot)) slots.set(slot, write);
    }
    return [...slots.values()].sort((a, b) => a.taskId.localeCompare(b.taskId) || a.index - b.index);
  }

  /** From the nearest ancestor on, until one has a snapshot of the DeltaChannel. */
  ancestorsReplayed(checkpoint) {
    const parent = checkpoint.seed === undefined && this.checkpoints.find(({ id }) => id === checkpoint.parent);
    return parent ? [parent, ...this.ancestorsReplayed(parent)] : [];
  }

  /** What rebuilds the DeltaChannel `log` at a checkpoint that has no snapshot of it. */
  historyOf(checkpoint) {
    const ancestors = this.ancestorsReplayed(checkpoint).reverse();
    const writes = ancestors.flatMap(({ id }) => this.writesOf(id)).filter(({ channel }) => channel === "log");
    return { seed: ancestors[0]?.seed, writes: writes.map(({ text }) => text) };
  }

  copied() {
    return this.with({ end: this.stored.at(-1)?.place ?? "" });
  }

  keepOnly(ids) {
    return this.with({ checkpoints: this.checkpoints.map((each) => ({ ...each, gone: !ids.has(each.id) })) });
  }
}

/** A namespace with a task id serves one call. One without belongs to a subgraph with `checkpointer: true`. */
export function hasMemory(ns) {
  return ns !== "" && !ns.includes(":");
}
