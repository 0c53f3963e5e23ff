import { useEffect, useState, useSyncExternalStore } from "react";
import { LIMITS } from "../../api/limits.js";
import { type Address, nameOf } from "./address.js";
import type { Backend } from "./backends.js";
import { isLocked } from "./locks.js";
import { type Outgoing, outbox } from "./outbox.js";
import { isOutage } from "./refusals.js";
import { type Chat, turnOf } from "./use-chat.js";

/** How long a message is left to the tab that it was typed in. */
const GRACE_MS = 1500;

export interface Mail {
  /** The messages that are not in the thread yet, oldest first. */
  readonly waiting: readonly Outgoing[];
  readonly sendingId: string | undefined;
  /** Why the server has refused the first of them, which holds up the others until the visitor acts. */
  readonly refusal: unknown;
  readonly send: (text: string) => void;
  readonly retry: () => void;
}

/** Sends a thread's messages in turn. One that is sent twice, as after a reload, runs once: the server knows it by its id. */
export function useOutbox(address: Address, { client }: Backend, chat: Chat): Mail {
  useSyncExternalStore(outbox.subscribe, outbox.getRevision);
  const [typedId, setTypedId] = useState<string>();
  const [sendingId, setSendingId] = useState<string>();
  const [refused, setRefused] = useState<{ messageId: string; error: unknown }>();
  const [attempts, setAttempts] = useState(0);

  const hasArrived = ({ messageId }: Outgoing): boolean => chat.messages.some(({ id }) => id === messageId);
  useEffect(() => {
    for (const { messageId } of outbox.of(address).filter(hasArrived)) outbox.remove(address, messageId);
  });
  const waiting = outbox.of(address).filter((message) => !hasArrived(message));
  const [next] = waiting;
  // A message that was just typed replaces the live run or its approval. Any other waits for its turn.
  const isUrgent = next?.messageId === typedId;
  const isReachable = !chat.isThreadLoading && !isOutage(chat.error);
  const isFree = !chat.isLoading && chat.interrupts.length === 0;
  const isDue =
    next && ![sendingId, refused?.messageId].includes(next.messageId) && isReachable && (isUrgent || isFree);

  /** Gives a new thread its title. One that has only just loaded may look new, and keeps its own. */
  async function isCreated(text: string): Promise<boolean> {
    if (chat.messages.length > 0) return true;
    const thread = { threadId: address.threadId, metadata: { title: text.slice(0, LIMITS.title) } };
    // Any other failure recurs when the message is sent, and is then shown.
    return client.threads.create({ ...thread, ifExists: "do_nothing" }).then(
      () => true,
      (error) => !isOutage(error),
    );
  }

  async function deliver({ messageId, text }: Outgoing): Promise<void> {
    setSendingId(messageId);
    setTypedId(undefined);
    // A move holds this lock, and takes the message along.
    if (!(await isLocked(nameOf(address))) && (await isCreated(text))) {
      await chat.submit(turnOf(messageId, text), {
        multitaskStrategy: isUrgent ? "interrupt" : undefined,
        onError(error) {
          if (!isOutage(error)) setRefused({ messageId, error });
        },
      });
    }
    setSendingId((id) => (id === messageId ? undefined : id));
    setAttempts((count) => count + 1);
  }

  useEffect(() => {
    if (!isDue) return undefined;
    const timer = setTimeout(() => void deliver(next), isUrgent ? 0 : GRACE_MS);
    return () => clearTimeout(timer);
  }, [isDue, next?.messageId, attempts]);

  return {
    waiting,
    sendingId,
    refusal: refused?.messageId === next?.messageId ? refused?.error : undefined,
    send(text) {
      const { messageId } = outbox.add(address, text);
      if (!next) setTypedId(messageId);
      setRefused(undefined);
    },
    retry: () => setRefused(undefined),
  };
}
