import { BaseMessage, HumanMessage } from "@langchain/core/messages";
import { Annotation, BinaryOperatorAggregate, messagesStateReducer } from "@langchain/langgraph/web";
import { z } from "zod";

const taskShape = z.object({ title: z.string(), total: z.number(), done: z.array(z.string()) });
const messageShape = z.object({
  name: z.string().optional(),
  content: z.union([z.string(), z.array(z.object({ type: z.string(), text: z.string().optional() }))]),
  tool_calls: z.array(z.object({ name: z.string() })).optional(),
});

/** The slow task, while it is under way. */
export type Task = z.infer<typeof taskShape>;

/** The last crash: the checkpoint that the run went on from, and the message that it followed. */
export interface Recovery {
  readonly from: string;
  readonly wasReply: boolean;
  readonly afterId: string | undefined;
}

/** A channel that passes its stored value through `read`, since an imported file can hold anything. */
class Checked<Value, Change> extends BinaryOperatorAggregate<Value, Change> {
  readonly #read: (stored: unknown) => Value;

  constructor(read: (stored: unknown) => Value, reducer: (value: Value, change: Change) => Value) {
    super(reducer, () => read(undefined));
    this.#read = read;
  }

  override fromCheckpoint(stored?: Value): this {
    return super.fromCheckpoint(this.#read(stored));
  }
}

function readMessages(stored: unknown): BaseMessage[] {
  return [stored ?? []].flat().map((each: unknown, index) => {
    if (BaseMessage.isInstance(each) && messageShape.safeParse(each).success) return each;
    const content = typeof each === "string" ? each : "(This message cannot be read.)";
    return new HumanMessage({ id: `unreadable-${index}`, content });
  });
}

export const ChatState = Annotation.Root({
  messages: new Checked(readMessages, messagesStateReducer),
  task: new Checked<Task | null, Task | null>(
    (stored) => taskShape.safeParse(stored).data ?? null,
    (_, task) => task,
  ),
  recovery: Annotation<Recovery>,
});

export type State = typeof ChatState.State;
export type Update = typeof ChatState.Update;
