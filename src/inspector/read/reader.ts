import { requireCount, requireId, toId } from "../../base/arguments.js";
import { invalidArgument } from "../../base/errors.js";
import { coreOf } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import type { Reader } from "../api.js";
import { readItemRows } from "./items.js";
import { pageOf, partAt } from "./previews.js";
import { readActivity } from "./runs.js";
import { readSpace } from "./space.js";
import { sectionsOf } from "./subjects.js";
import { readThreadRow, readThreadRows } from "./threads.js";
import { readTree } from "./tree.js";

/** A cursor becomes part of a key, and keys are printable ASCII. */
function keyPart(cursor: unknown, name: string): string | undefined {
  if (cursor === undefined || (typeof cursor === "string" && /^[ -~]*$/.test(cursor))) return cursor;
  throw invalidArgument(`${name} is not a cursor that the inspector gave out.`);
}

/** Its arguments may come from a request, so it checks them. `what` names the saver in an error. */
export function saverReader(saver: EdgeSaver, what: string): Reader {
  const core = coreOf(saver, what);
  const idOf = ({ threadId }: { threadId: string }): string => requireId(threadId, "threadId");
  return {
    async threads({ search, after }) {
      const usedAt = after?.usedAt === undefined ? undefined : requireCount(after.usedAt, "usedAt", 0);
      return readThreadRows(core, toId(search, "search"), after && { threadId: idOf(after), usedAt });
    },
    thread: async (query) => readThreadRow(core, idOf(query)),
    async tree(query) {
      const bounds = { before: keyPart(query.before, "before"), after: keyPart(query.after, "after") };
      return readTree(core, idOf(query), toId(query.ns, "ns"), bounds);
    },
    activity: async (query) => readActivity(core, toId(query.threadId, "threadId")),
    space: async (query) => readSpace(core, idOf(query)),
    items: async ({ search, after }) => readItemRows(core, toId(search, "search"), keyPart(after, "after")),
    async value({ subject, path, from }) {
      if (!Array.isArray(path)) throw invalidArgument("path must be a list.");
      for (const index of [...path, from ?? 0]) requireCount(index, "An index", 0);
      if (subject?.kind === "item") keyPart(subject.path ?? null, "path");
      const sections = await sectionsOf(core, subject);
      const part = sections && partAt(sections, path);
      return part ? pageOf(part[0], from, path.length === 0) : null;
    },
    async export(query) {
      // A thread that cannot be read fails before its first bytes, while the failure can still be the answer.
      const [probe, file] = saver.exportThread(idOf(query)).tee();
      const reader = probe.getReader();
      await reader.read();
      reader.cancel().catch(() => {});
      return new Response(file);
    },
  };
}
