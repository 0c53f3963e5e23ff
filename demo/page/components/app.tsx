import { type ReactNode, useEffect, useState, useSyncExternalStore } from "react";
import { messageOf } from "../format.js";
import { type Address, lastAddressIn, useAddress } from "../state/address.js";
import { Conversation } from "../state/conversation.js";
import { announceEdit, useEdits } from "../state/edits.js";
import type { Outcome } from "../state/thread-actions.js";
import { ChatPane } from "./chat-pane.js";
import { Header, type Pane, PaneSwitch } from "./header.js";
import { Icon } from "./icon.js";
import { SettingsDialog } from "./settings-dialog.js";
import { ThreadList } from "./thread-list.js";
import { TimelinePane } from "./timeline-pane.js";

const NOTICE_MS = 6000;

export function App(): ReactNode {
  const [address, setAddress] = useAddress();
  const conversation = Conversation.at(address);
  const state = useSyncExternalStore(conversation.subscribe, conversation.getState);
  const edits = useEdits();
  const [pane, setPane] = useState<Pane>("Chat");
  const [inSettings, setInSettings] = useState(false);
  const [notice, setNotice] = useState<{ text: string; failed?: boolean }>();

  useEffect(() => {
    if (!notice || notice.failed) return undefined;
    const timer = setTimeout(() => setNotice(undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);

  const open = (next: Address): void => {
    setAddress(next);
    setPane("Chat");
  };
  const report = (action: Promise<Outcome | undefined>): void => {
    action
      .then((outcome) => {
        if (outcome?.open) open(outcome.open);
        setNotice(outcome && { text: outcome.notice });
      })
      .catch((error: unknown) => setNotice({ text: messageOf(error), failed: true }))
      .finally(announceEdit);
  };

  // What the side panes show can have changed only if one of these has.
  const { view, unreadable } = state;
  const revision = [view?.checkpointId, view?.state, !unreadable, edits].join();

  return (
    <div className="app" data-pane={pane}>
      <Header
        place={address.place}
        onPlace={(place) => setAddress(lastAddressIn(place))}
        onSettings={() => setInSettings(true)}
      />
      <PaneSwitch pane={pane} onPane={setPane} />
      <ThreadList key={address.place} address={address} revision={revision} onOpen={open} report={report} />
      <ChatPane key={`chat ${conversation.name}`} conversation={conversation} state={state} report={report} />
      <TimelinePane
        key={`timeline ${conversation.name}`}
        conversation={conversation}
        state={state}
        revision={revision}
      />
      {inSettings && <SettingsDialog onClose={() => setInSettings(false)} />}
      <div className="toasts" role="status">
        {notice && (
          <p className={notice.failed ? "toast failed" : "toast"}>
            {notice.text}
            <button type="button" className="quiet" aria-label="Dismiss" onClick={() => setNotice(undefined)}>
              <Icon name="close" />
            </button>
          </p>
        )}
      </div>
    </div>
  );
}
