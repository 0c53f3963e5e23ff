import { fileURLToPath } from "node:url";
import { expect, test } from "@playwright/test";
import { chatScript, expectedMessages } from "../../support/chat-workload.js";
import { bundle } from "../support/bundle.js";
import { startWitness } from "../support/witness.js";

const TABS = [0, 1, 2, 3];
const TURNS = 20;

const brief = ({ id, text }: { id?: string; text: string }) => ({ id, text });
const isQuestion = (_: unknown, index: number) => index % 4 === 0;
const isReply = (_: unknown, index: number) => index % 4 !== 0;

for (const [where, threadOf] of [
  ["a thread each", (tab: number) => `tab ${tab}`],
  ["one thread", () => "shared"],
] as const) {
  test(`four tabs at once on ${where} lose no turn`, async ({ context }) => {
    const witness = await startWitness(
      await bundle(fileURLToPath(new URL("fixture/load-page.ts", import.meta.url)), "browser"),
    );
    const pages = await Promise.all(TABS.map(() => context.newPage()));
    await Promise.all(pages.map((page) => page.goto(witness.url))).finally(() => witness.close());

    const start = performance.now();
    await Promise.all(
      TABS.map((tab) =>
        pages[tab].evaluate((args) => globalThis["commands"].play(...args), [threadOf(tab), tab, TURNS]),
      ),
    );
    const rate = (1000 * TABS.length * TURNS) / (performance.now() - start);
    console.log(`4 tabs on ${where}, ${TURNS} turns each: ${rate.toFixed(1)} turns a second`);

    for (const threadId of new Set(TABS.map(threadOf))) {
      const { messages, problems } = await pages[0].evaluate((id) => globalThis["commands"].read(id), threadId);
      const senders = TABS.filter((tab) => threadOf(tab) === threadId);
      const expected = expectedMessages(senders.length * TURNS).map(brief);
      expect([problems, messages.length]).toEqual([[], expected.length]);
      expect(messages.filter(isReply)).toEqual(expected.filter(isReply));
      for (const tab of senders) {
        const { question } = chatScript({ seed: 100 + tab });
        const sent = Array.from({ length: TURNS }, (_, i) => brief(question(i + 1)));
        expect(messages.filter(isQuestion).filter(({ id }) => sent.some((own) => own.id === id))).toEqual(sent);
      }
    }
  });
}
