import { ToolMessage } from "@langchain/core/messages";
import { editBytes, editText } from "../support/edits.js";
import { prose } from "../support/prose.js";
import { secret } from "../support/secrets.js";
import { seeded } from "../support/seeded.js";
import { Client } from "./client.js";
import { Run, text } from "./run.js";

const namespaceOf = (tuple) => tuple.config.configurable.checkpoint_ns;

/** One saver, and the actions that a scenario can give it. What the store acknowledges goes into the world's log. */
export class Actor {
  /** The number of this saver's last commit. */
  lastCommit = 0;
  /** The thread and the `keepLast` of a prune that is under way. */
  pruning;
  saver;
  #world;
  #random;
  #client;

  constructor(world) {
    this.#world = world;
  }

  async act(action, threadId) {
    this.#random = seeded(action.seed);
    this.#client = new Client(this.#world, this, threadId);
    try {
      await this[action.kind](threadId);
    } catch (error) {
      // The only refusals that can be right: the parent that a DeltaChannel needs was pruned, or the source is gone.
      if (error.code === "conflict" && /was pruned/.test(error.message)) return;
      if (action.kind !== "copy" || error.code !== "thread_not_found") throw error;
      this.#world.log({ threadId, refused: "source", commit: 0 });
    }
  }

  turn() {
    return this.#run().turn(1 + this.#random.below(5));
  }

  async fork() {
    const tuple = this.#random.pick((await this.#client.list()).filter((each) => namespaceOf(each) === ""));
    if (tuple) await this.#run().replay(tuple);
  }

  /** Resumes the subgraph that ran last, or replays or updates any checkpoint of a subgraph. */
  async enterSubgraph() {
    const tuples = await this.#client.list();
    const inSubgraphs = tuples.filter((each) => namespaceOf(each) !== "");
    const source = this.#random.pick(["loop", "loop", "fork", "update"]);
    const tuple = source === "loop" && this.#random.below(3) ? inSubgraphs[0] : this.#random.pick(inSubgraphs);
    if (!tuple) return;
    const around = Object.values(tuple.metadata.parents).map((id) => tuples.find((each) => each.checkpoint.id === id));
    if (around.every(Boolean)) await this.#run().resume([...around, tuple], source);
  }

  /** In place, as middleware does it. */
  edit() {
    const random = this.#random;
    return this.#run().turn(1, ({ messages, files }) => {
      const message = random.pick(messages);
      if (message && random.below(2)) message.content = text(random) + this.#secret();
      else if (message) message.additional_kwargs.seen = random.below(3) || this.#secret();
      files[`file-${random.below(40)}`] = text(random);
      return [];
    });
  }

  /** Edits a long text and long bytes, which are stored in pieces. A message may quote the text. */
  revise() {
    const random = this.#random;
    return this.#run().turn(1 + random.below(3), ({ files }) => {
      const edit = random.pick([editText, editText, (_, old) => old + prose(random, 700), (_, old) => old.slice(1500)]);
      files.notes = edit(random, files.notes || prose(seeded(random.below(3)), 5000));
      files.recording = editBytes(random, files.recording ?? seeded(random.below(3)).bytes(3000));
      return random.below(3) ? [] : [new ToolMessage({ content: `It says: ${files.notes}`, tool_call_id: "call" })];
    });
  }

  /** Puts secrets into a long text, long bytes and a message, and in the next step takes them out again. */
  redact() {
    let clean;
    return this.#run().turn(2, ({ messages, files }) => {
      if (clean) {
        Object.assign(files, clean);
        delete messages.at(-1).additional_kwargs.key;
        return [];
      }
      const random = this.#random;
      const [notes, sound, at] = [prose(random, 3000), prose(random, 3000), random.below(3000)];
      const [encoder, spoil] = [new TextEncoder(), (old) => old.slice(0, at) + this.#secret() + old.slice(at)];
      clean = { notes, recording: encoder.encode(sound) };
      Object.assign(files, { notes: spoil(notes), recording: encoder.encode(spoil(sound)) });
      return [
        new ToolMessage({
          content: prose(random, 200),
          tool_call_id: "call",
          additional_kwargs: { key: this.#secret() },
        }),
      ];
    });
  }

  removal() {
    const random = this.#random;
    return this.#run().turn(1, ({ messages, files }) => {
      messages.splice(random.below(2) && random.below(messages.length), 1 + random.below(8));
      delete files[`file-${random.below(40)}`];
      return [];
    });
  }

  /** All savers use one task id here, as two runs from one checkpoint do. */
  async interrupt() {
    const tuple = await this.#client.get("");
    if (!tuple) return;
    const channels = this.#random.some(3, () => this.#random.pick(["__interrupt__", "__resume__", "__error__", "out"]));
    const writes = channels.map((channel) => [channel, { value: text(this.#random) }]);
    await this.#client.putWrites("", tuple.checkpoint.id, "asker", writes);
  }

  read() {
    return this.#client.list();
  }

  async prune(threadId) {
    const keepLast = 1 + this.#random.below(4);
    this.pruning = { threadId, keepLast };
    await this.saver.pruneThread(threadId, { keepLast });
    this.pruning = undefined;
    this.#world.log({ threadId, pruned: keepLast, commit: this.lastCommit });
  }

  async copy(threadId) {
    const target = `copy-${this.#world.nextId()}`;
    const exports = this.#random.below(2) === 0;
    try {
      if (exports) await this.saver.importThread(this.saver.exportThread(threadId), { threadId: target });
      else await this.saver.copyThread(threadId, target);
    } catch (error) {
      // An export cannot start again, so a prune or a delete beside it ends it, with nothing imported.
      if (!exports || error.code !== "conflict") throw error;
      return this.#world.log({ threadId, refused: "export", commit: 0 });
    }
    this.#world.log({ threadId, target, commit: 0 });
  }

  async delete(threadId) {
    const before = this.lastCommit;
    await this.saver.deleteThread(threadId);
    this.#world.log({ threadId, deleted: this.lastCommit > before, commit: this.lastCommit });
  }

  async clockJump() {
    this.#world.clock += this.#random.pick([-3_600_000, -50, 50, 3_600_000]);
  }

  #secret() {
    return secret(this.#world.nextId());
  }

  #run() {
    return new Run(this.#world, this.#client, this.#random);
  }
}
