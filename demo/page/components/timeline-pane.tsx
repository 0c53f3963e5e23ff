import { type ReactNode, useRef, useState } from "react";
import type { TimelinePage } from "../../chat/api.js";
import { type Conversation, type ConversationState, isBusy } from "../state/conversation.js";
import { navigate } from "../state/navigation.js";
import { chatAt } from "../state/places.js";
import { useQuery } from "../state/use-query.js";
import { CheckpointView } from "./checkpoint-view.js";
import { FootprintChart } from "./footprint-chart.js";
import { Tree } from "./tree.js";

interface Props {
  conversation: Conversation;
  state: ConversationState;
  revision: string;
}

interface Timeline {
  page: TimelinePage | undefined;
  error: string | undefined;
  showOlder: () => void;
}

/** The newest page of checkpoints, and as many older ones as were asked for since the thread last changed. */
function useTimeline({ address }: Conversation, revision: string): Timeline {
  const [loaded, setLoaded] = useState<{ revision: string; page: TimelinePage }>();
  const above = loaded?.revision === revision ? loaded.page.entries : [];
  const { data: page, error } = useQuery(async () => {
    const { entries, more } = await (await chatAt(address.place)).timeline(address.threadId, above.at(-1)?.id);
    return { entries: [...above, ...entries], more };
  }, [revision, loaded]);
  return { page, error, showOlder: () => page && setLoaded({ revision, page }) };
}

export function TimelinePane({ conversation, state, revision }: Props): ReactNode {
  const { address } = conversation;
  const { page, error, showOlder } = useTimeline(conversation, revision);
  const [pickedId, setPickedId] = useState<string>();
  const busy = isBusy(state);
  const picked = page?.entries.find(({ id }) => id === pickedId);
  const pane = useRef<HTMLElement>(null);

  const branch = (checkpointId: string): void => {
    void conversation.run({ type: "branch", checkpointId });
    navigate({ pane: "Chat" });
  };
  const close = (): void => {
    pane.current?.querySelector<HTMLElement>('.tree [aria-pressed="true"]')?.focus();
    setPickedId(undefined);
  };

  return (
    <aside ref={pane} className="timeline" aria-label="Timeline">
      <FootprintChart address={address} revision={busy ? undefined : revision} />
      <section className="checkpoints">
        <div className="row">
          <h2 className="grow">Checkpoints</h2>
          <small className="muted">Step</small>
        </div>
        {error && <p className="error hint">{error}</p>}
        {page?.entries.length === 0 && <p className="muted hint">Each step of the agent leaves a checkpoint here.</p>}
        {page && (
          <Tree
            entries={page.entries}
            pickedId={pickedId}
            onPick={(id) => setPickedId(id === pickedId ? undefined : id)}
          />
        )}
        {page?.more && (
          <button type="button" className="earlier" onClick={showOlder}>
            Show older
          </button>
        )}
      </section>
      {picked && (
        <CheckpointView
          key={picked.id}
          address={address}
          entry={picked}
          revision={revision}
          canBranch={!busy && picked.id !== state.view?.checkpointId}
          onBranch={() => branch(picked.id)}
          onClose={close}
        />
      )}
    </aside>
  );
}
