import { quote } from "../../base/errors.js";
import type { Data, Node } from "../../codec/data.js";
import type { Activity, CheckpointRow } from "../../inspector/api.js";
import { clip, formatBytes, formatTime, plural } from "../../inspector/format.js";
import { previewOf, typedPreview } from "../../inspector/read/previews.js";
import { readActivity } from "../../inspector/read/runs.js";
import { entriesOf, isList, isMessage, toJson, unwrap } from "../../inspector/read/shapes.js";
import { openCheckpoint } from "../../inspector/read/subjects.js";
import { nextNodes } from "../../inspector/read/tasks.js";
import { readThreadRow } from "../../inspector/read/threads.js";
import { readTree } from "../../inspector/read/tree.js";
import { inOrder } from "../../langgraph/tuples.js";
import type { Command } from "../command.js";
import { CommandError } from "../errors.js";
import { table } from "../terminal.js";
import { threadJson } from "./threads.js";

const SHOWN_ITEMS = 20;
const SHOWN_ROWS = 10;
const SHOWN_TEXT = 400;

function channelLines(name: string, value: Data): string[] {
  const { type, content } = unwrap(value);
  if (type === "DeltaChannel")
    return entriesOf(content).flatMap(([part, each]) => channelLines(`${name} (${part})`, each));
  const items = isList(content) ? content.values.flatMap((item) => (isList(item) ? item.values : [item])) : [];
  if (!items.some(isMessage)) return [`  ${name}: ${typedPreview(value, SHOWN_TEXT)}`];
  const rows = items
    .slice(-SHOWN_ITEMS)
    .map((item) => [clip(unwrap(item).type ?? "", 20), previewOf(item, SHOWN_TEXT)]);
  const count = plural(items.length, "message");
  return [
    `  ${name}: ${items.length > SHOWN_ITEMS ? `the last ${SHOWN_ITEMS} of ${count}` : count}`,
    ...table(rows, "    "),
  ];
}

function section(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ["", title, ...lines] : [];
}

function activityLines({ open, runs, schedules }: Activity): string[] {
  const dueOf = (due: number | undefined): string => (due === undefined ? "" : ` (due ${formatTime(due)})`);
  const runRows = runs
    .slice(0, SHOWN_ROWS)
    .map(({ id, createdAt, state, error, interrupts, due }) => [
      id,
      formatTime(createdAt),
      state + dueOf(due),
      error ?? interrupts ?? "",
    ]);
  return [
    ...section(
      "Open now",
      table(
        open.map(({ kind, summary, due }) => [kind, summary + dueOf(due)]),
        "  ",
      ),
    ),
    ...section(
      "Scheduled",
      schedules.map(({ summary, due }) => `  ${summary}${dueOf(due)}`),
    ),
    ...section("Latest runs", table(runRows, "  ")),
  ];
}

function stateLines(state: Node | undefined): string[] {
  return section(
    "State",
    entriesOf(state).flatMap(([name, value]) => channelLines(name, value)),
  );
}

function historyLines(rows: readonly CheckpointRow[]): string[] {
  const cells = rows.slice(0, SHOWN_ROWS).map(({ id, label, summary }) => [id, label, clip(summary, 60)]);
  return section("Latest checkpoints", table(cells, "  "));
}

/** Times are numbers between the inspector's reader and its view, and dates for a program. */
function withDates(rows: readonly object[]): object[] {
  const asDate = ([key, value]: [string, unknown]): [string, unknown] => [
    key,
    /^due$|At$/.test(key) && typeof value === "number" ? new Date(value) : value,
  ];
  return rows.map((row) => Object.fromEntries(Object.entries(row).map(asDate)));
}

export const showCommand: Command = {
  operands: ["FILE", "THREAD"],
  summary: "Show a thread's state, interrupts and runs",
  details:
    "Shows a thread's state, its open interrupts and its latest runs.\nLong values are cut short. With --json, the state and its pending writes are whole.",
  options: ["checkpoint", "all-scopes"],
  async run({ operands: [path, threadId = ""], options, stores, signal, print }) {
    await stores.each([await stores.withThread(path, threadId)], async ({ saver, core, path: file }) => {
      const [row, entry] = [await readThreadRow(core, threadId), await core.threads.getThread(threadId)];
      const { tuple, state } = (await openCheckpoint(core, threadId, "", options.checkpoint)) ?? {};
      if (!row) throw new CommandError("The thread has just been deleted.");
      if (!tuple && options.checkpoint !== undefined) {
        throw new CommandError(`The thread has no checkpoint ${quote(options.checkpoint)}.`);
      }
      const activity = await readActivity(core, threadId);
      const history = (await readTree(core, threadId, "", {})).rows;
      const { bytes } = await saver.usage(threadId, { signal });
      const next = tuple ? nextNodes(tuple) : [];
      const checkpoint = tuple && {
        id: tuple.id,
        parent: tuple.parent,
        next,
        metadata: toJson(tuple.metadata),
        values: toJson(state),
        pendingWrites: inOrder(tuple.writes).map(({ taskId, channel, value }) => ({
          taskId,
          channel,
          value: toJson(value),
        })),
      };
      const lists = {
        open: withDates(activity.open),
        runs: withDates(activity.runs),
        schedules: withDates(activity.schedules),
      };
      print(
        { ...threadJson(row), file, bytes, metadata: toJson(entry?.metadata), checkpoint, history, ...lists },
        () => [
          ...table(
            [
              ["Thread", threadId],
              ["Title", clip(row.title ?? "", SHOWN_TEXT)],
              ["Last used", formatTime(row.updatedAt ?? 0)],
              ["Stored", `${plural(row.checkpoints ?? 0, "checkpoint")} in ${formatBytes(bytes)}`],
              ["Checkpoint", tuple?.id ?? ""],
              ["Next", next.join(", ")],
            ].filter(([, text]) => text),
          ),
          ...stateLines(state),
          ...activityLines(activity),
          ...historyLines(history),
        ],
      );
    });
  },
};
