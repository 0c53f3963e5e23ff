// A process that shares a database file with others. It says when it is ready, and then does the job that it is sent.
import { writeSync } from "node:fs";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { SQLiteSaver } from "langgraph-checkpoint-edge/sqlite";
import { chat } from "../support/chat-workload.js";
import { notebook } from "../support/notes.js";
import { asVersion, connect } from "./driver.js";

const die = () => process.kill(process.pid, "SIGKILL");

const jobs = {
  /** Turns on a thread that every process uses, beside turns on a thread of its own, and items. */
  async race(database, { name, turns }) {
    const saver = new SQLiteSaver(database);
    const shared = durableThread(notebook(saver).graph, "shared", { leaseMs: 120_000 });
    const store = new EdgeStore(saver);
    const repeat = async (work) => {
      for (let turn = 0; turn < turns; turn++) await work(`${name}${turn}`);
    };
    await Promise.all([
      repeat((note) => shared.invoke({ notes: [note] })),
      repeat((note) => store.put(["notes"], note, { note })),
      chat(saver, { threadId: name }).play(turns),
    ]);
  },

  /** Plain calls on a thread that every process uses. Each is sent again until it does not conflict. */
  async plainRace(database, { name, turns }) {
    const { graph } = notebook(new SQLiteSaver(database));
    for (let turn = 0; turn < turns; ) {
      await graph
        .invoke({ notes: [`${name}${turn}`] }, { configurable: { thread_id: "shared" }, durability: "exit" })
        .then(
          () => turn++,
          (error) => (error.code === "conflict" ? undefined : Promise.reject(error)),
        );
    }
  },

  /** Chats until it is killed, and reports each checkpoint as soon as the saver has acknowledged it. */
  async chat(database, { first, leaseMs }) {
    const saver = new SQLiteSaver(database);
    const put = saver.put.bind(saver);
    saver.put = async (...args) => {
      const config = await put(...args);
      writeSync(1, `${config.configurable.checkpoint_id}\n`);
      return config;
    };
    const { graph, input } = chat(saver);
    const thread = durableThread(graph, "chat", { leaseMs });
    for (let turn = first; ; turn++) await thread.invoke(input(turn));
  },

  /** Dies once a note is acknowledged, with no chance to flush or close anything. */
  async dieAfterWrite(database) {
    await notebook(new SQLiteSaver(database)).add("acknowledged");
    die();
  },

  /** Dies holding the write lock, with the rows of a large value written but not committed. */
  async dieInTransaction(database) {
    // A small page cache makes SQLite spill uncommitted pages into the log.
    database.exec("PRAGMA cache_size = 10");
    const saver = new SQLiteSaver(database);
    await saver.getTuple({ configurable: { thread_id: "notes" } });
    let rows = 0;
    database.function("count_row", () => (++rows === 3 ? die() : 0));
    database.exec(`CREATE TEMP TRIGGER dying AFTER INSERT ON langgraph_checkpoint_rows
      WHEN length(new.value) > 1000 BEGIN SELECT count_row(); END`);
    const noise = () => crypto.getRandomValues(new Uint8Array(60_000));
    await notebook(saver).add(Array.from({ length: 20 }, noise));
  },
};

process.once("message", ({ job, path, version, ...options }) => {
  process.disconnect();
  const database = connect(path);
  void jobs[job](version ? asVersion(database, version) : database, options);
});
process.send("ready");
