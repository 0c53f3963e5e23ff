// A thread with the encodings that format 2 added: compressed rows, and strings and bytes that are joined from pieces.
// Released stores hold it, so what it puts must never change.
import { ToolMessage } from "@langchain/core/messages";
import { expect } from "vitest";
import { at, put, text, valuesAt } from "../support/checkpoints.js";
import { seeded } from "../support/seeded.js";

export const EDITED = "edited";
const STEPS = 4;

/** Each step edits a line of the file, and appends to the recording. The log repeats itself, so it has long matches. */
function valuesOf(step: number) {
  const lines = Array.from({ length: 150 }, (_, n) => `${n} é😀 ${text(n % 40 === 7 && n < 40 * step ? -n : n, 50)}`);
  const file = lines.join("\n");
  return {
    file,
    recording: seeded(1)
      .bytes(12_000)
      .slice(0, 9000 + 300 * step),
    messages: [new ToolMessage({ id: "read", tool_call_id: "call", content: `The file:\n${file}` })],
    log: "GET / 200\n".repeat(90),
  };
}

export async function writeEdited(saver) {
  let config = at(EDITED);
  for (let step = 0; step < STEPS; step++) {
    config = await put(saver, config, `e${step}`, valuesOf(step));
    await saver.putWrites(config, [["file", valuesOf(step + 1).file]], "editor");
  }
}

export async function expectEdited(saver) {
  for (let step = 0; step < STEPS; step++) {
    const { checkpoint, pendingWrites } = await saver.getTuple(at(EDITED, `e${step}`));
    expect(checkpoint.channel_values).toEqual(valuesOf(step));
    expect(pendingWrites).toEqual([["editor", "file", valuesOf(step + 1).file]]);
  }
}

export async function continueEdited(saver) {
  await expectEdited(saver);
  await continueLastEdit(saver);
}

export async function continueLastEdit(saver) {
  expect(await valuesAt(saver, at(EDITED))).toEqual(valuesOf(STEPS - 1));
  await put(saver, at(EDITED, `e${STEPS - 1}`), `e${STEPS}`, valuesOf(STEPS));
  await saver.pruneThread(EDITED, { keepLast: 1 });
  expect(await valuesAt(saver, at(EDITED))).toEqual(valuesOf(STEPS));
}
