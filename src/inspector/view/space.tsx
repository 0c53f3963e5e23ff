/** @jsxImportSource preact */
import type { JSX } from "preact";
import type { Share } from "../api.js";
import { formatBytes } from "../format.js";
import { Pending } from "./parts.js";
import { useQuery } from "./use-query.js";

interface BarsProps {
  title: string;
  shares: readonly (Share & { channel?: string })[];
  /** The bytes that fill a bar. */
  of: number;
}

function Bars({ title, shares, of }: BarsProps): JSX.Element | null {
  if (shares.length === 0) return null;
  return (
    <div>
      <h4>{title}</h4>
      <ul class="bars" aria-label={title}>
        {shares.map(({ name, channel, bytes }, i) => (
          <li key={i}>
            <span class="row">
              <span class="grow clipped">{name}</span> {channel && <span class="muted clipped channel">{channel}</span>}{" "}
              <data value={bytes}>{formatBytes(bytes)}</data>
            </span>
            <span class="track">{bytes > 0 && <span style={{ width: `${(100 * bytes) / of}%` }} />}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}

export function Space({ threadId }: { threadId: string }): JSX.Element {
  const query = useQuery(threadId, (reader) => reader.space({ threadId }));
  const { bytes = 0, unsharedBytes = 0, channels = [], overhead = [], largest = [] } = query.data ?? {};
  const totals = [
    { name: "Stored", bytes },
    { name: "With nothing shared, about", bytes: unsharedBytes },
  ];
  return (
    <section class="space scrolls" aria-label="Storage" tabIndex={0}>
      <Pending query={query} />
      {query.data && <Bars title="Total" shares={totals} of={Math.max(bytes, unsharedBytes)} />}
      <Bars title="Channels" shares={channels} of={bytes} />
      <Bars title="Largest messages and values" shares={largest} of={largest[0]?.bytes ?? 0} />
      <Bars title="Beside the channels" shares={overhead} of={bytes} />
    </section>
  );
}
