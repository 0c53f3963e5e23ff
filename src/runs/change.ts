import { prefixRange } from "../backend/keys.js";
import { now } from "../base/clock.js";
import { CheckpointError } from "../base/errors.js";
import type { Wire } from "../codec/cbor.js";
import { type Data, sizeOf } from "../codec/data.js";
import { toWire } from "../codec/wire.js";
import { parseRecord, plainRow } from "../storage/rows.js";
import { activeRunKey, type Lease, type Transaction } from "../threads/index.js";
import { deleteLogs } from "./log/rows.js";
import { MAX_GRACE_MS } from "./log/timing.js";
import { type Note, noteOf, noteToWire } from "./note.js";
import { parkReport, reportEndRow, reportRow } from "./reports.js";
import { detailsKey, parseRecordRow, readNamedRows, recordKey, recordToWire } from "./rows.js";
import { isSwept } from "./supervision.js";
import { earliest, released } from "./time/due.js";
import { usedEvents } from "./time/inbox.js";
import { type NewRun, next, type Run, type Transition } from "./run.js";

const MAX_QUEUED = 100;
/** How many ended runs a thread keeps, so that a long chat does not pay for a record of each turn. */
const KEPT_RUNS = 20;
/** A larger plan shares blobs with the state, since its input may repeat the state, and is about to join it. */
const MAX_UNSHARED = 4096;

/** The process that holds a thread for its run. */
export interface Holder {
  readonly token: string;
  readonly ttlMs: number;
  /** Whether to list the thread for a supervisor. */
  readonly indexed: boolean;
}

interface Entry {
  readonly before: Run | undefined;
  run: Run;
  request?: Data;
  details?: Data;
  interrupts?: Data;
  /** What its report says of it. */
  about?: Data;
}

/** Whether some server must work on these unfinished runs. Those behind a wait are found by its due time or its event. */
export function needsServer(runs: readonly Run[]): boolean {
  return runs.some(({ served }) => served) && !runs.some(({ phase }) => phase === "waiting");
}

/** A change to a thread's runs, within one transaction. `store` is the one place where a transition is stored. */
export class RunChange {
  readonly tx: Transaction;
  /** The parts of the note that are not about a run's phase. */
  note: Note;
  /** Replaces the holder. `null` takes the thread from it. A thread without a current run has none. */
  holder: Holder | null | undefined;
  readonly #entries = new Map<number, Entry>();
  #pendingInput: Lease["pendingInput"];
  #forks: Lease["forks"];

  /** Loads the runs that have not ended. That takes a read only if some are queued. */
  static async open(tx: Transaction): Promise<RunChange> {
    const note = noteOf(tx.threadId, tx.head);
    const { snapshot } = tx;
    const keys = note.queue.map((number) => recordKey(tx.keys, number));
    const rows = snapshot && keys.length > 0 ? await readNamedRows(snapshot, keys, snapshot.head.commits) : [];
    const queued = rows.map((wire, i) => parseRecord(keys[i] as string, () => parseRecordRow(wire).run));
    return new RunChange(tx, note, [...(note.run ? [note.run] : []), ...queued]);
  }

  private constructor(tx: Transaction, note: Note, unfinished: readonly Run[]) {
    this.tx = tx;
    this.note = note;
    this.#pendingInput = tx.head.lease?.pendingInput;
    this.#forks = tx.head.lease?.forks;
    for (const run of unfinished) this.#entries.set(run.number, { before: run, run });
  }

  /** The current run, if any, and then the queued ones. */
  get unfinished(): Run[] {
    return [...this.#entries.values()].flatMap(({ run }) => (run.phase === "ended" ? [] : run));
  }

  get current(): Run | undefined {
    return this.unfinished.find(({ phase }) => phase !== "queued");
  }

  /** Puts a new run at the end of the queue. */
  add(fields: NewRun, rows: Pick<Entry, "request" | "details" | "about">): Run {
    if (this.unfinished.filter(({ phase }) => phase === "queued").length >= MAX_QUEUED) {
      throw new CheckpointError("limit_exceeded", `It already has ${MAX_QUEUED} queued runs.`);
    }
    // Each run takes a commit, so the number of commits is above that of any run which the note has forgotten.
    const number = (this.note.count ?? this.tx.head.commits - 1) + 1;
    const time = now();
    return this.adopt({ ...fields, number, phase: "queued", createdAt: time, updatedAt: time }, rows);
  }

  /** Adds a run that has ended before it could start. It does not count as the thread's last. */
  addEnded(
    fields: NewRun,
    rows: Pick<Entry, "details" | "about">,
    end: Pick<Run, "outcome" | "error" | "cancel">,
  ): void {
    const { number } = this.add(fields, rows);
    const entry = this.#entries.get(number) as Entry;
    entry.run = { ...entry.run, ...end, phase: "ended" };
  }

  /** Moves the reports of the runs that begin to wait out of the way of those who look for reports to deliver. */
  async parkReports(): Promise<void> {
    const { tx, current } = this;
    if (current?.phase !== "waiting" || this.note.run?.phase === "waiting" || !tx.snapshot) return;
    for (const { id, isReported } of this.unfinished) if (isReported) await parkReport(tx, tx.snapshot.records, id);
  }

  /** Adds a record in any phase, as the conversion of an earlier format must. */
  adopt(run: Run, rows: Pick<Entry, "request" | "details" | "interrupts">): Run {
    this.#entries.set(run.number, { before: undefined, run, ...rows });
    this.note = { ...this.note, count: Math.max(run.number, this.note.count ?? 0) };
    return run;
  }

  /** Applies a transition, and returns the record that follows. */
  apply({ number }: Pick<Run, "number">, transition: Transition, interrupts?: Data): Run {
    const entry = this.#entries.get(number) as Entry;
    const run = next(entry.run, transition, now());
    if (run !== entry.run && transition.type === "end") {
      entry.interrupts = interrupts;
      this.note = { ...this.note, last: { id: run.id, number, needsConfig: run.needsConfig, served: run.served } };
    }
    return (entry.run = run);
  }

  /** Remembers the hash of a new run's idempotency key, for as long as the thread keeps that run. */
  addKey(hash: number): void {
    this.note = { ...this.note, keys: [...(this.note.keys ?? []), hash].slice(-KEPT_RUNS) };
  }

  setDetails(number: number, details: Data): void {
    const key = detailsKey(this.tx.keys, number);
    this.#delete(key);
    this.#put(key, toWire(details));
  }

  /** Replaces the plan, or without one removes it. The lease says how far its input has come. */
  setPlan(plan: Data, pendingInput: Lease["pendingInput"], forks?: Lease["forks"]): void {
    const key = this.tx.keys.intent;
    if (this.note.hasPlan) this.#delete(key);
    // A rollback deletes the run's blobs.
    const shares = sizeOf(plan) > MAX_UNSHARED && this.current?.cancel !== "rollback";
    if (plan !== undefined) this.#put(key, shares ? this.tx.share(plan) : toWire(plan));
    this.note = { ...this.note, hasPlan: plan !== undefined };
    this.#pendingInput = pendingInput;
    this.#forks = forks;
  }

  /** Adds the changed records to the transaction, so that they commit with the head. */
  store(): void {
    for (const entry of this.#entries.values()) if (entry.run !== entry.before) this.#storeRun(entry);
    const { tx, current } = this;
    const { head, threadId } = tx;
    const before = head.lease;
    const queue = this.unfinished.flatMap(({ phase, number }) => (phase === "queued" ? number : []));
    const isWaiting = current?.phase === "waiting";
    const holder = !current || isWaiting || this.holder === null ? undefined : (this.holder ?? before);
    if (this.holder?.indexed && holder) tx.putRow(plainRow(activeRunKey(threadId), null));
    else if ((isWaiting || (!current && queue.length === 0)) && before?.ttlMs === 0) tx.delete(activeRunKey(threadId));
    if (isSwept(tx.records)) this.#listForServers();
    const hasEnded = [...this.#entries.values()].some(({ run }) => run.phase === "ended");
    const { left } = this.note;
    const scheduled = hasEnded ? released(this.note.scheduled) : this.note.scheduled;
    const timed = current || queue.length > 0 || left?.at !== head.history.latest ? undefined : left?.timed;
    const due = earliest(current?.due, timed?.due, scheduled?.due);
    // On a free thread the time says how long the next run has been waiting for its owner.
    const isSameTurn = holder?.token === before?.token && (current !== undefined || queue[0] === this.note.queue[0]);
    head.lease = {
      token: holder?.token,
      ttlMs: holder?.ttlMs ?? 0,
      renewedAt: before && isSameTurn && !this.holder ? before.renewedAt : now(),
      note: noteToWire({ ...this.note, run: current, queue, scheduled }),
      pendingInput: this.#pendingInput,
      since: current?.since,
      firstBlob: current && (current.since === head.commits ? tx.firstBlob : before?.firstBlob),
      // The index takes no entry at time 0.
      due: due === undefined ? undefined : Math.max(1, due),
      forks: this.#forks,
    };
  }

  #listForServers(): void {
    const { tx } = this;
    const wasListed = needsServer([...this.#entries.values()].flatMap(({ before }) => before ?? []));
    if (needsServer(this.unfinished) === wasListed) return;
    if (wasListed) tx.delete(activeRunKey(tx.threadId));
    else tx.putRow(plainRow(activeRunKey(tx.threadId), null));
  }

  #storeRun({ before, run, request, details, interrupts, about }: Entry): void {
    const { tx } = this;
    const { keys } = tx;
    const { number, phase } = run;
    const wasQueued = before?.phase === "queued";
    if (wasQueued) this.#delete(recordKey(keys, number));
    if (phase === "queued" || phase === "ended") this.#put(recordKey(keys, number), recordToWire({ run, interrupts }));
    if (request !== undefined && phase !== "ended") this.#put(keys.request(number), toWire(request));
    if (details !== undefined) this.#put(detailsKey(keys, number), toWire(details));
    if (run.since === tx.head.commits) this.#deleteOldRuns(number, wasQueued);
    if (run.isReported) this.#storeReport(run, about);
    if (phase !== "ended" || !before) return;

    this.#delete(keys.request(number));
    if (!wasQueued && tx.head.history.topEnclosing !== undefined) tx.deleteRange(prefixRange(keys.written()));
    if (!wasQueued && this.note.inbox) tx.deleteRange(usedEvents(tx.threadId));
    if (run.cancel !== "rollback") return;
    deleteLogs(tx, number, number + 1);
    if (run.outcome === "rolledBack") this.#delete(detailsKey(keys, number));
  }

  #storeReport(run: Run, about: Data): void {
    const { tx } = this;
    const { threadId, head } = tx;
    const place = { threadId, runId: run.id, incarnation: head.incarnation, number: run.number };
    if (about !== undefined)
      tx.putRow(
        reportRow({ ...place, about, usage: undefined, triedAt: 0, isParked: this.current?.phase === "waiting" }),
      );
    if (run.phase === "ended") tx.putRow(reportEndRow(threadId, run));
  }

  /** While runs follow each other from the queue, their callers may lag, so all of a full queue's records stay. */
  #deleteOldRuns(number: number, wasQueued: boolean): void {
    const { tx } = this;
    const { keys, head } = tx;
    const oldest = number - KEPT_RUNS - (wasQueued ? MAX_QUEUED : 0);
    if (oldest > 1) {
      const range = { start: recordKey(keys), end: recordKey(keys, oldest) };
      tx.deleteRange(range);
      const inRange = (key: string): boolean => key >= range.start && key < range.end;
      this.#deleteChunks(inRange);
    }
    // A run deletes its own log after a grace period. This deletes those of processes that died first.
    if (head.lease && Math.abs(now() - head.lease.renewedAt) >= MAX_GRACE_MS) deleteLogs(tx, 0, number);
  }

  #put(key: string, wire: Wire): void {
    const { tx, note } = this;
    const position = tx.head.blobs.next;
    tx.put(key, wire);
    if (tx.head.blobs.next > position)
      this.note = { ...note, chunks: [...note.chunks, [tx.keys.relative(key), position]] };
  }

  #delete(key: string): void {
    this.tx.delete(key);
    this.#deleteChunks((each) => each === key);
  }

  #deleteChunks(matches: (key: string) => boolean): void {
    const { tx, note } = this;
    const gone = note.chunks.filter(([key]) => matches(tx.keys.absolute(key)));
    for (const [, position] of gone) tx.deleteRange(prefixRange(tx.keys.chunks(position)));
    this.note = { ...note, chunks: note.chunks.filter((each) => !gone.includes(each)) };
  }
}

/** Plans a change to the runs of a transaction's thread, and stores it unless the plan abandons the transaction. */
export async function changeRuns<T>(tx: Transaction, plan: (change: RunChange) => T | Promise<T>): Promise<T> {
  const change = await RunChange.open(tx);
  const result = await plan(change);
  if (tx.abandoned) return result;
  await change.parkReports();
  change.store();
  tx.touch("write");
  return result;
}
