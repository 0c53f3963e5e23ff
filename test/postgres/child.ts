// A process that shares a database with others. It says when it is ready, and then does the job that it is sent.
import { EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { PostgresSaver } from "langgraph-checkpoint-edge/postgres";
import pg from "pg";
import { chat } from "../support/chat-workload.js";
import { notebook } from "../support/notes.js";

async function race(saver, name, turns) {
  const shared = durableThread(notebook(saver).graph, "shared", { leaseMs: 120_000 });
  const plain = notebook(saver, "plain").graph;
  const store = new EdgeStore(saver);
  const repeat = async (work) => {
    for (let turn = 0; turn < turns; turn++) await work(`${name}${turn}`);
  };
  const untilNoConflict = (note) =>
    plain
      .invoke({ notes: [note] }, { configurable: { thread_id: "plain" }, durability: "exit" })
      .catch((error) => (error.code === "conflict" ? untilNoConflict(note) : Promise.reject(error)));
  await Promise.all([
    repeat((note) => shared.invoke({ notes: [note] })),
    repeat(untilNoConflict),
    repeat((note) => store.put(["notes"], note, { note })),
    chat(saver, { threadId: name }).play(turns),
  ]);
}

process.once("message", ({ address, schema, name, turns }) => {
  process.disconnect();
  const pool = new pg.Pool({ ...address, max: 4 });
  void race(new PostgresSaver(pool, { schema }), name, turns).then(() => pool.end());
});
process.send("ready");
