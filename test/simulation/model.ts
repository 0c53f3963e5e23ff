// The reference: a thread as plain lists, with whole values as text. It shares no code with the engine.

/** A value as text, so that the model holds no object that a saver has seen. */
export function print(value) {
  if (typeof value !== "object" || value === null) return `${value}`;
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

  with(changes) {
    return Object.assign(new ThreadModel(), this, changes);
  }

  get stored() {
    return this.checkpoints.filter(({ gone }) => !gone);
  }

  /** By id, unless its parent is stored: then after everything. */
  put(checkpoint, parentStored) {
    const last = this.stored.at(-1);
    const anchor = parentStored && last.anchor > checkpoint.id ? last.anchor : checkpoint.id;
    const checkpoints = [...this.checkpoints, { ...checkpoint, anchor }];
    return this.with({
      checkpoints: checkpoints.sort((a, b) => Number(a.anchor > b.anchor) - Number(a.anchor < b.anchor)),
    });
  }

  putWrites(writes) {
    return this.with({ writes: [...this.writes, ...writes] });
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

  /** The ids that a prune must keep. */
  keptBy(keepLast) {
    const last = this.stored.slice(-keepLast);
    return new Set([...last, ...last.flatMap((each) => this.ancestorsReplayed(each))].map(({ id }) => id));
  }

  keepOnly(ids) {
    return this.with({ checkpoints: this.checkpoints.map((each) => ({ ...each, gone: !ids.has(each.id) })) });
  }
}
