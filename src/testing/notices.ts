import type { Backend } from "../backend/backend.js";
import { assertEqual, eventually } from "./assert.js";
import type { Checks, Fixture } from "./fixture.js";

function listen(fixture: Fixture, { notices }: Backend): { heard: string[]; stop: () => void } {
  const heard: string[] = [];
  const stop = notices?.listen((threadId) => heard.push(threadId)) ?? (() => {});
  fixture.defer(stop);
  return { heard, stop };
}

export const NOTICES: Checks = {
  async "reach every user of the store, the sender included"(fixture) {
    const [a, b] = await fixture.twoUsers();
    if (!a.notices) return;
    const listeners = [listen(fixture, a), listen(fixture, b)];
    const sent = ["one", "", "\ud800"];
    for (const threadId of sent) a.notices.send(threadId);
    await eventually(() => listeners.every(({ heard }) => heard.length >= sent.length), "every notice to arrive");
    for (const { heard } of listeners) assertEqual(heard, sent, "the notices heard");
  },

  async "reach neither another store nor a listener that stopped"(fixture) {
    const [a, b] = await fixture.twoUsers();
    if (!a.notices) return;
    const other = await fixture.backendWith();
    const [stopped, stranger, witness] = [listen(fixture, b), listen(fixture, other), listen(fixture, b)];
    stopped.stop();
    a.notices.send("one");
    await eventually(() => witness.heard.length > 0, "the notice to arrive");
    assertEqual(witness.heard, ["one"], "the notices heard");
    assertEqual(stopped.heard, [], "the notices heard after stopping");
    assertEqual(stranger.heard, [], "the notices heard in another store");
  },
};
