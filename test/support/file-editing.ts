// An agent that edits one line of a file at each step, for the budget tests and the benchmark.
import { Annotation, type BaseCheckpointSaver, DeltaChannel, START, StateGraph } from "@langchain/langgraph/web";
import { createDeepAgent } from "deepagents";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { editLine, TEXTS } from "./edits.js";
import { prose, randomFor } from "./prose.js";
import { ScriptedModel } from "./scripted-model.js";

type Files = Record<string, string>;

const config = { configurable: { thread_id: "files" } };

/** Makes 500 edits of a 100 kB file, one in each run, and throws unless the saver then reads the right file. */
export async function editFile(saver: () => BaseCheckpointSaver, { delta = false } = {}): Promise<void> {
  const random = randomFor(6);
  let file = TEXTS["lines of prose"](random, 100_000);
  const merge = (old: Files, ...edits: Files[]): Files => Object.assign({}, old, ...edits);
  const plain = Annotation.Root({ files: Annotation<Files>({ reducer: merge, default: () => ({}) }) });
  const files = new DeltaChannel<Files, Files>((old, edits) => merge(old, ...edits), {
    initialValueFactory: () => ({}),
  });
  // Both states hold the same values, so one type serves for both graphs.
  const builder = new StateGraph(delta ? (Annotation.Root({ files }) as unknown as typeof plain) : plain)
    .addNode("edit", (state) => {
      file = editLine(random, state.files["notes.md"]);
      return { files: { "notes.md": file } };
    })
    .addEdge(START, "edit");
  const graph = () => builder.compile({ checkpointer: saver() });
  for (let edit = 0; edit < 500; edit++)
    await graph().invoke(edit === 0 ? { files: { "notes.md": file } } : {}, config);
  if ((await graph().getState(config)).values.files["notes.md"] !== file)
    throw new Error("The file read back differs.");
}

/** The mean bytes of a deepagents turn that edits one line of a 47 kB file, and of one that calls no tool. */
export async function measureDeepAgent(): Promise<{ edit: number; plain: number }> {
  const random = randomFor(7);
  const saver = new InMemorySaver();
  const [file_path, turns] = ["/notes.md", 20];
  let content = TEXTS["lines of prose"](random, 47_000);
  const turn = async (...calls: { name: string; args: object }[]): Promise<number> => {
    const before = (await saver.usage()).bytes;
    // With an empty cache, as after a reload.
    await saver.close();
    const agent = createDeepAgent({ model: new ScriptedModel(calls), checkpointer: saver });
    const { files } = await agent.invoke({ messages: "Go on." }, config);
    if (files?.[file_path]?.content !== content) throw new Error("The file read back differs.");
    return (await saver.usage()).bytes - before;
  };
  await turn({ name: "write_file", args: { file_path, content } });
  const bytes = { edit: 0, plain: 0 };
  for (let i = 0; i < turns; i++) {
    const [old_string, new_string] = [random.pick(content.split("\n").slice(0, -1)), prose(random, 79)];
    content = content.replace(old_string, new_string);
    bytes.edit += (await turn({ name: "edit_file", args: { file_path, old_string, new_string } })) / turns;
    bytes.plain += (await turn()) / turns;
  }
  return bytes;
}
