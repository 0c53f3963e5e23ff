import assert from "node:assert/strict";
import { startNode } from "../hosts/node.js";
import { withRemote } from "../hosts/remote.js";
import type { SearchJob } from "../jobs/search.js";
import { typical } from "../race.js";
import { progress } from "../report/progress.js";
import { type Findings, timeRatio } from "../report/rows.js";

const [ITEMS, DIMS] = [10_000, 384];
const [WARM_UP, SEARCHES] = [10, 21];

const start = (name: string) => startNode<SearchJob>("jobs/search", `store ${name}`);

export function store(): Promise<Findings> {
  return withRemote(start("edge"), (edge) =>
    withRemote(start("peer"), async (peer) => {
      progress("filling the stores");
      await Promise.all([edge.call("fill", "edge", ITEMS, DIMS), peer.call("fill", "peer", ITEMS, DIMS)]);
      const ours: number[] = [];
      const theirs: number[] = [];
      for (let i = 0; i < WARM_UP + SEARCHES; i++) {
        progress(`search ${i + 1}`);
        const query = String(i * 317);
        const [found, expected] = [await edge.call("search", query), await peer.call("search", query)];
        assert.equal(found.keys[0], query);
        assert.deepEqual(found.keys, expected.keys);
        ours.push(found.ms);
        theirs.push(expected.ms);
      }
      const [edgeMs, peerMs] = [ours, theirs].map((times) => typical(times.slice(WARM_UP)));
      return { rows: [timeRatio("warm search: EdgeStore / InMemoryStore", edgeMs, peerMs)] };
    }),
  );
}
