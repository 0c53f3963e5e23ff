// Plays the chat on one saver and times it. The same code runs in Node, Chromium and workerd.
import type { BaseCheckpointSaver } from "@langchain/langgraph/web";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { assertSameMessages, chat, expectedMessages, transcriptSize } from "../../test/support/chat-workload.js";
import type { D1Cost } from "../../test/support/d1-meter.js";

export type Saver = BaseCheckpointSaver & { close?(): Promise<void> };

/** One place that checkpoints go to. */
export interface Store {
  /** A new saver over it, or the same one where the saver is the store. */
  saver(): Saver;
  /** The size of all keys and values. */
  bytes(): Promise<number>;
  disk?(): Promise<number>;
  /** Waits for what the runtime would wait for before it answers a request. */
  flush?(): Promise<void>;
  /** Grows with each call to the database. */
  readonly cost?: Partial<D1Cost>;
}

export type Stores = Record<string, (name: "warm_up" | "timed") => Store>;

export interface Contender {
  /** A key of the runtime's stores. */
  readonly store: string;
  readonly delta?: boolean;
  /** Goes through durableThread, in place of graph.invoke. */
  readonly durable?: boolean;
  readonly newSaverEachTurn?: boolean;
}

export interface Turn extends Partial<D1Cost> {
  readonly ms: number;
}

/** Warm-up threads stay short, so that the slow savers do not take minutes over them. */
const WARM_UP_LENGTH = 10;

function turnsOn(store: Store, { delta = false, durable, newSaverEachTurn }: Contender, threadId: string) {
  const connect = () => {
    const { graph, config, input } = chat(store.saver(), { delta, threadId });
    const thread = durable ? durableThread(graph, threadId) : undefined;
    const send = (update: ReturnType<typeof input>) => (thread ? thread.invoke(update) : graph.invoke(update, config));
    return { input, send };
  };
  const kept = newSaverEachTurn ? undefined : connect();
  return async (turn: number): Promise<Turn> => {
    const { input, send } = kept ?? connect();
    const update = input(turn);
    const { cost } = store;
    if (cost) Object.assign(cost, { roundTrips: 0, rowsRead: 0, rowsWritten: 0 });
    const start = performance.now();
    await send(update);
    await store.flush?.();
    return { ms: performance.now() - start, ...cost };
  };
}

export function createPlayer(stores: Stores) {
  const config = { configurable: { thread_id: "chat" } };
  let contender: Contender;
  let store: Store;
  let playTurn: (turn: number) => Promise<Turn>;
  let played = 0;

  return {
    /** Plays `warmUp` turns on another store, so that the timed ones run on compiled code. */
    async start(chosen: Contender, warmUp: number): Promise<void> {
      contender = chosen;
      const spare = stores[contender.store]("warm_up");
      for (let thread = 0; thread * WARM_UP_LENGTH < warmUp; thread++) {
        const play = turnsOn(spare, contender, `warm-up-${thread}`);
        for (let turn = 1; turn <= WARM_UP_LENGTH; turn++) await play(turn);
      }
      store = stores[contender.store]("timed");
      playTurn = turnsOn(store, contender, config.configurable.thread_id);
    },

    async playUntil(last: number): Promise<Turn[]> {
      const turns: Turn[] = [];
      while (played < last) turns.push(await playTurn(++played));
      return turns;
    },

    bytes: (): Promise<number> => store.bytes(),
    disk: async (): Promise<number> => (await store.disk?.()) ?? 0,

    /** The time that a new saver takes to open the store and read the last checkpoint. */
    async firstRead(): Promise<number> {
      const start = performance.now();
      const saver = store.saver();
      const tuple = await saver.getTuple(config);
      const ms = performance.now() - start;
      await saver.close?.();
      const messages = tuple?.checkpoint.channel_values.messages as unknown[] | undefined;
      if (messages?.length !== 4 * played) throw new Error("The first read missed messages.");
      return ms;
    },

    /** Throws unless the store holds the right transcript, and resolves to its size. */
    async check(): Promise<number> {
      const messages = await chat(store.saver(), { delta: contender.delta ?? false }).read();
      assertSameMessages(messages, expectedMessages(played));
      return transcriptSize(messages);
    },
  };
}

export type Player = ReturnType<typeof createPlayer>;
