import { type ReactNode, useEffect, useReducer, useState } from "react";
import { formatWhen, plural } from "../format.js";
import { type Link, listDevices, newLink, removeDevice } from "../state/sync.js";
import { useQuery } from "../state/use-query.js";
import { Confirm } from "./confirm.js";

const POLL_MS = 2000;

interface Props {
  /** Shows the error of an action. */
  attempt: (action: Promise<void>) => void;
}

function OpenLink({ link: { url, seconds }, attempt }: Props & { link: Link }): ReactNode {
  const [isCopied, setCopied] = useState(false);
  const copy = async (): Promise<void> => navigator.clipboard.writeText(url).then(() => setCopied(true));
  return (
    <div>
      <div className="row link">
        <label className="grow">
          Open this link on the other device
          <input readOnly autoFocus value={url} onFocus={({ target }) => target.select()} />
        </label>
        <button type="button" onClick={() => attempt(copy())}>
          {isCopied ? "Copied" : "Copy"}
        </button>
      </div>
      <small className="muted">
        It works once, within {plural(Math.ceil(seconds / 60), "minute")}. Whoever uses it can read and change these
        threads and memories.
      </small>
    </div>
  );
}

/** The devices that share this browser's hub, and the link that adds one. */
export function Devices({ attempt }: Props): ReactNode {
  const [link, setLink] = useState<Link>();
  const [removing, setRemoving] = useState<string>();
  const [polls, poll] = useReducer((count: number) => count + 1, 0);
  const query = useQuery(async () => ({ ...(await listDevices()), askedFor: link }), [link, polls]);
  useEffect(() => {
    const timer = setTimeout(poll, POLL_MS);
    return () => clearTimeout(timer);
  }, [query]);
  const { data } = query;
  const isSpent = link && data?.askedFor === link && data.linkId !== link.id;

  if (removing) {
    const remove = (): void => attempt(removeDevice(removing).finally(() => (setRemoving(undefined), poll())));
    return (
      <Confirm action="Remove it" onConfirm={remove} onCancel={() => setRemoving(undefined)}>
        <p>That device will stop syncing. It keeps the threads and memories that it has.</p>
      </Confirm>
    );
  }
  return (
    <>
      <ul aria-label="Devices" className="devices">
        {data?.devices.map(({ id, addedAt }, index) => (
          <li key={id} className="row">
            <span className="grow">
              {id === data.ownId ? "This device" : `Device ${index + 1}`}{" "}
              <small className="muted">added {formatWhen(addedAt)}</small>
            </span>
            {id !== data.ownId && (
              <button
                type="button"
                className="danger"
                aria-label={`Remove device ${index + 1}`}
                onClick={() => setRemoving(id)}
              >
                Remove
              </button>
            )}
          </li>
        ))}
      </ul>
      <button type="button" onClick={() => attempt(newLink().then(setLink))}>
        {link && !isSpent ? "Make a new link" : "Add a device"}
      </button>
      {isSpent ? (
        <p className="muted">The link has been used, or is no longer valid.</p>
      ) : (
        link && <OpenLink key={link.id} link={link} attempt={attempt} />
      )}
    </>
  );
}
