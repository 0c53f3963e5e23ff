/** @jsxImportSource preact */
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { CheckpointRow, Subgraph, TreeCursor } from "../api.js";
import { plural } from "../format.js";
import { useEnvironment } from "./environment.js";
import { Lanes, layOut } from "./lanes.js";
import { Badge, Pager, Pending, type Row, Rows } from "./parts.js";
import { useQuery } from "./use-query.js";
import { Detail } from "./values.js";

/** A namespace, and the page of it that is shown. */
interface Level {
  readonly ns: string;
  readonly cursor: TreeCursor;
}

/** The node of a namespace such as "research:<task id>|search:<task id>", with the number of a repeated call. */
function nameOf(ns: string): string {
  const nodes = ns.split("|").map((part) => part.split(":")[0]);
  return ns === "" ? "Graph" : nodes.slice(/\|\d+$/.test(ns) ? -2 : -1).join(" ");
}

function useSelection(threadId: string, ns: string, id: string | undefined): void {
  const { onSelect } = useEnvironment();
  useEffect(() => {
    if (id === undefined) return undefined;
    onSelect?.({ configurable: { thread_id: threadId, checkpoint_ns: ns, checkpoint_id: id } });
    return () => onSelect?.(undefined);
  }, [ns, id]);
}

export function Checkpoints({ threadId }: { threadId: string }): JSX.Element {
  const [levels, setLevels] = useState<readonly Level[]>([{ ns: "", cursor: {} }]);
  const [picked, setPicked] = useState<CheckpointRow>();
  const { ns, cursor } = levels.at(-1) as Level;
  const query = useQuery([ns, cursor], async (reader) => ({
    ns,
    cursor,
    ...(await reader.tree({ threadId, ns, ...cursor })),
  }));
  const tree = query.data?.ns === ns ? query.data : undefined;
  const list = useRef<HTMLDivElement>(null);
  useSelection(threadId, ns, picked?.id);
  useEffect(() => list.current?.scrollTo(0, 0), [JSON.stringify([tree?.ns, tree?.cursor])]);

  const show = (next: readonly Level[]): void => {
    setLevels(next);
    setPicked(undefined);
    // The button that was pressed is about to go.
    list.current?.focus();
  };
  const turnTo = (to: TreeCursor | undefined): (() => void) | undefined =>
    to && (() => setLevels([...levels.slice(0, -1), { ns, cursor: to }]));
  const subgraphRow = (subgraph: Subgraph, key: string, lanes?: JSX.Element): Row => ({
    key: `${key} ${subgraph.ns}`,
    onPick: () => show([...levels, { ns: subgraph.ns, cursor: {} }]),
    content: (
      <>
        {lanes}
        <span class="label muted">subgraph</span> <span class="grow clipped link">{nameOf(subgraph.ns)}</span>{" "}
        <span class="muted">{plural(subgraph.checkpoints, "checkpoint")} ›</span>
      </>
    ),
  });

  const laidOut = layOut(tree?.rows ?? []);
  const count = 1 + Math.max(0, ...laidOut.map(({ lane }) => lane));
  const rows = laidOut.flatMap((laid): Row[] => {
    const { row, children } = laid;
    const isPicked = row.id === picked?.id;
    const content = (
      <>
        <Lanes laid={laid} count={count} />
        <span class="label muted clipped" title={row.label}>
          {row.label}
        </span>{" "}
        <span class="grow clipped">{row.summary}</span> <Badge text={row.flag} />{" "}
        <Badge text={children.length > 1 ? `${children.length} branches` : undefined} />{" "}
        <span class="muted">{row.step}</span>
      </>
    );
    return [
      ...row.subgraphs.map((subgraph) => subgraphRow(subgraph, row.id, <Lanes laid={laid} count={count} above />)),
      { key: row.id, isPicked, onPick: () => setPicked(isPicked ? undefined : row), content },
    ];
  });
  rows.push(...(tree?.detached ?? []).map((subgraph) => subgraphRow(subgraph, "")));

  return (
    <div class="split">
      <div class="master">
        {levels.length > 1 && (
          <div class="pager" role="group" aria-label="Enclosing graphs">
            {levels.slice(0, -1).map((level, i) => (
              <button key={level.ns} type="button" onClick={() => show(levels.slice(0, i + 1))}>
                ‹ {nameOf(level.ns)}
              </button>
            ))}
            <strong class="clipped" title={ns}>
              {nameOf(ns)}
            </strong>
          </div>
        )}
        <div ref={list} class="scrolls" tabIndex={-1}>
          <Pending query={{ data: tree, error: query.error }} />
          {tree && rows.length === 0 && <p class="hint">It has no checkpoints.</p>}
          {rows.length > 0 && <Rows label="Checkpoints" kind="tree" rows={rows} />}
        </div>
        <Pager
          moves={{
            Newest: turnTo(tree?.newer && {}),
            Newer: turnTo(tree?.newer),
            Older: turnTo(tree?.older),
            Oldest: turnTo(tree?.older && { after: "" }),
          }}
        />
      </div>
      {picked && (
        <Detail
          title={picked.step === undefined ? "Checkpoint" : `Checkpoint at step ${picked.step}`}
          subject={{ kind: "checkpoint", threadId, ns, id: picked.id }}
          onClose={() => setPicked(undefined)}
        />
      )}
    </div>
  );
}
