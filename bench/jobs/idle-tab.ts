// A tab of @langchain/react that has had one reply from a Worker on D1, and then stays open.
import { StreamController } from "langgraph-sdk-1.11/stream";
import { deployedWorker, wait } from "../../test/support/deployed-worker.js";
import { userInput } from "../../test/support/server.js";
import { serve } from "../hosts/serve.js";

const methods = {
  async queriesPerSecond(afterSeconds: number, forSeconds: number): Promise<number> {
    const { client, fetch, seen } = deployedWorker();
    const chat = new StreamController({ assistantId: "agent", client, fetch, threadId: "t" });
    await chat.submit(userInput("Hi"));
    await wait(1000 * afterSeconds);
    const before = seen.queries;
    await wait(1000 * forSeconds);
    const queries = seen.queries - before;
    await chat.dispose();
    if (queries === 0 || seen.errors.length > 0) throw new Error("The tab has lost its streams.");
    return queries / forSeconds;
  },
};

export type IdleTabJob = typeof methods;
serve(methods);
