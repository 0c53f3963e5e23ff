import type { ReactNode } from "react";
import type { TimelineEntry } from "../../chat/api.js";
import type { Address } from "../state/address.js";
import { chatAt } from "../state/places.js";
import { useQuery } from "../state/use-query.js";
import { Icon } from "./icon.js";

interface Props {
  address: Address;
  entry: TimelineEntry;
  revision: string;
  canBranch: boolean;
  onBranch: () => void;
  onClose: () => void;
}

function Lines({ title, lines }: { title: string; lines: [label: string, text: string][] }): ReactNode {
  return (
    <>
      <h3>{title}</h3>
      {lines.length === 0 && <p className="muted">None</p>}
      <ul aria-label={title}>
        {lines.map(([label, text], index) => (
          <li key={index}>
            <strong>{`${label} `}</strong>
            {text}
          </li>
        ))}
      </ul>
    </>
  );
}

export function CheckpointView({ address, entry, revision, canBranch, onBranch, onClose }: Props): ReactNode {
  const { place, threadId } = address;
  const { data, error } = useQuery(async () => (await chatAt(place)).checkpoint(threadId, entry.id), [revision]);
  return (
    <section className="checkpoint" aria-label="Checkpoint">
      <div className="row">
        <h2 className="grow">Step {entry.step}</h2>
        <button type="button" disabled={!canBranch} onClick={onBranch}>
          Continue from here
        </button>
        <button type="button" className="quiet" aria-label="Close" onClick={onClose}>
          <Icon name="close" />
        </button>
      </div>
      <div className="details" tabIndex={0} role="group" aria-label="Contents">
        {error && <p className="error">{error}</p>}
        {data && (
          <>
            <Lines
              title="What changed"
              lines={data.changes.map(({ sign, channel, text }) => [`${sign} ${channel}`, text])}
            />
            <Lines title="Pending writes" lines={data.writes.map(({ channel, value }) => [channel, value])} />
            <h3>State</h3>
            <pre>{data.state}</pre>
          </>
        )}
      </div>
    </section>
  );
}
