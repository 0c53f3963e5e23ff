import type { ReactNode } from "react";
import { PANES, type Pane } from "../state/navigation.js";
import { PLACE_NAMES, PLACES, type Place } from "../state/places.js";
import { useSync } from "../state/sync.js";
import { Icon } from "./icon.js";
import { SyncButton } from "./sync-dialogs.js";

interface Props {
  place: Place;
  onPlace: (place: Place) => void;
  onSettings: () => void;
}

export function Header({ place, onPlace, onSettings }: Props): ReactNode {
  const sync = useSync();
  return (
    <header className="header">
      <div className="brand">
        <img src="/icon.svg" alt="" width="28" height="28" />
        <h1>Durable chat</h1>
        <span className="muted">langgraph-checkpoint-edge</span>
      </div>
      <div className="places" role="radiogroup" aria-label="Where the agent runs and is stored">
        {PLACE_NAMES.map((name) => (
          <label key={name} title={PLACES[name].about}>
            <input type="radio" name="place" checked={name === place} onChange={() => onPlace(name)} />
            {PLACES[name].label}
          </label>
        ))}
      </div>
      <div className="tools">
        {place === "browser" && <SyncButton status={sync} />}
        <button type="button" className="quiet" aria-label="Settings" onClick={onSettings}>
          <Icon name="settings" /> <span>Settings</span>
        </button>
      </div>
    </header>
  );
}

export function PaneSwitch({ pane, onPane }: { pane: Pane; onPane: (pane: Pane) => void }): ReactNode {
  return (
    <nav className="panes" aria-label="Panes">
      {PANES.map((name) => (
        <button key={name} type="button" aria-pressed={name === pane} onClick={() => onPane(name)}>
          {name}
        </button>
      ))}
    </nav>
  );
}
