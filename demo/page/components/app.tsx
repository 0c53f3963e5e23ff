import { type ReactNode, Suspense, use, useState, useSyncExternalStore } from "react";
import { type Address, lastAddressIn, nameOf } from "../state/address.js";
import { type Backend, backendAt } from "../state/backends.js";
import { getScreen, navigate, subscribeToScreen } from "../state/navigation.js";
import type { Report } from "../state/thread-actions.js";
import { useChat } from "../state/use-chat.js";
import { type ThreadSummary, useThreads } from "../state/use-threads.js";
import { ChatPane } from "./chat-pane.js";
import { Fallback } from "./fallback.js";
import { Header, PaneSwitch } from "./header.js";
import { useNotices } from "./notices.js";
import { SettingsDialog } from "./settings-dialog.js";
import { JoinDialog } from "./sync-dialogs.js";
import { ThreadList } from "./thread-list.js";
import { TimelinePane } from "./timeline-pane.js";

interface PlaceProps {
  address: Address;
  report: Report;
}

interface ThreadProps extends PlaceProps {
  backend: Backend;
  threads: readonly ThreadSummary[];
  wasDeleted: boolean;
}

function Thread(props: ThreadProps): ReactNode {
  const { address, backend } = props;
  const chat = useChat(address.threadId, backend);
  return (
    <>
      <ChatPane {...props} chat={chat} />
      <TimelinePane {...{ address, backend, chat }} />
    </>
  );
}

function Place({ address, report }: PlaceProps): ReactNode {
  const backend = use(backendAt(address.place));
  const list = useThreads(address.place, backend);
  const threads = list.data ?? [];

  // The hook keeps the messages of a thread that is deleted, so it is then made anew.
  const name = nameOf(address);
  const isListed = threads.some(({ id }) => id === address.threadId);
  const [seen, setSeen] = useState({ name, isListed, deletions: 0 });
  if (seen.name !== name) setSeen({ name, isListed, deletions: 0 });
  else if (seen.isListed !== isListed) setSeen({ name, isListed, deletions: seen.deletions + Number(!isListed) });

  return (
    <>
      <ThreadList {...{ address, backend, list, report }} />
      <Fallback
        key={`${name} ${seen.deletions}`}
        to={<main className="chat problem">This thread cannot be shown.</main>}
      >
        <Thread {...{ address, backend, threads, report }} wasDeleted={seen.deletions > 0} />
      </Fallback>
    </>
  );
}

export function App(): ReactNode {
  const { address, pane, link } = useSyncExternalStore(subscribeToScreen, getScreen);
  const [inSettings, setInSettings] = useState(false);
  const [report, notices] = useNotices();
  return (
    <div className="app" data-pane={pane}>
      <Header
        place={address.place}
        onPlace={(place) => navigate({ address: lastAddressIn(place) })}
        onSettings={() => setInSettings(true)}
      />
      <PaneSwitch pane={pane} onPane={(next) => navigate({ pane: next })} />
      <Fallback key={address.place} to={<main className="chat problem">This mode did not load. Reload the page.</main>}>
        <Suspense>
          <Place address={address} report={report} />
        </Suspense>
      </Fallback>
      {inSettings && <SettingsDialog onClose={() => setInSettings(false)} />}
      {link !== undefined && <JoinDialog link={link} report={report} />}
      {notices}
    </div>
  );
}
