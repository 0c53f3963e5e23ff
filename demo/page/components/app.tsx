import { type ReactNode, useState, useSyncExternalStore } from "react";
import { lastAddressIn } from "../state/address.js";
import { Conversation } from "../state/conversation.js";
import { useEdits } from "../state/edits.js";
import { getScreen, navigate, subscribeToScreen } from "../state/navigation.js";
import { useThreads } from "../state/use-threads.js";
import { ChatPane } from "./chat-pane.js";
import { Header, PaneSwitch } from "./header.js";
import { useNotices } from "./notices.js";
import { SettingsDialog } from "./settings-dialog.js";
import { JoinDialog } from "./sync-dialogs.js";
import { ThreadList } from "./thread-list.js";
import { TimelinePane } from "./timeline-pane.js";

export function App(): ReactNode {
  const { address, pane, link } = useSyncExternalStore(subscribeToScreen, getScreen);
  const conversation = Conversation.at(address);
  const state = useSyncExternalStore(conversation.subscribe, conversation.getState);
  const [inSettings, setInSettings] = useState(false);
  const [report, notices] = useNotices();

  // The list of threads can have changed only if one of these has.
  const { view, unreadable } = state;
  const revision = [view?.checkpointId, view?.state, !unreadable, useEdits()].join();
  const list = useThreads(address.place, revision);

  return (
    <div className="app" data-pane={pane}>
      <Header
        place={address.place}
        onPlace={(place) => navigate({ address: lastAddressIn(place) })}
        onSettings={() => setInSettings(true)}
      />
      <PaneSwitch pane={pane} onPane={(next) => navigate({ pane: next })} />
      <ThreadList key={address.place} address={address} list={list} report={report} />
      <ChatPane key={`chat ${conversation.name}`} {...{ conversation, state, report }} threads={list.threads} />
      <TimelinePane key={`timeline ${conversation.name}`} {...{ conversation, state }} />
      {inSettings && <SettingsDialog onClose={() => setInSettings(false)} />}
      {link !== undefined && <JoinDialog link={link} report={report} />}
      {notices}
    </div>
  );
}
