import { type ReactNode, useState } from "react";
import { formatBytes, plural } from "../format.js";
import type { Address } from "../state/address.js";
import { chatAt } from "../state/places.js";
import { useQuery } from "../state/use-query.js";

interface BarProps {
  label: string;
  bytes: number;
  of: number;
  estimated?: boolean | undefined;
}

function Bar({ label, bytes, of, estimated }: BarProps): ReactNode {
  return (
    <div>
      <dt>{label}</dt>
      <dd>
        <data value={bytes}>
          {estimated && "about "}
          {formatBytes(bytes)}
        </data>
      </dd>
      <dd className="track" aria-hidden="true">
        {bytes > 0 && <span style={{ width: `${(100 * bytes) / of}%` }} />}
      </dd>
    </div>
  );
}

/** Measuring reads the whole thread, so it waits while there is no `revision`, which is during a run. */
export function FootprintChart({ address, revision }: { address: Address; revision: string | undefined }): ReactNode {
  const [measured, setMeasured] = useState(revision);
  if (revision !== undefined && revision !== measured) setMeasured(revision);
  const { data, error } = useQuery(async () => (await chatAt(address.place)).footprint(address.threadId), [measured]);
  const { checkpoints = 0, storedBytes = 0, snapshotBytes = 0 } = data ?? {};
  const most = Math.max(storedBytes, snapshotBytes);
  const counted = data ? plural(checkpoints, "checkpoint") : error ? "Not measured" : "Measuring…";
  return (
    <section className="footprint" aria-label="Storage">
      <div className="row">
        <h2 className="grow">Storage</h2>
        <small className="muted">{revision === undefined ? "Before this run" : counted}</small>
      </div>
      <dl>
        <Bar label="Really stored" bytes={storedBytes} of={most} />
        <Bar label="As whole snapshots" bytes={snapshotBytes} of={most} estimated={data?.estimated} />
      </dl>
    </section>
  );
}
