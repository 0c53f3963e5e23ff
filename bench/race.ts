// Runs contenders side by side: each in a process of its own, so that none pays for another's garbage, and by turns,
// so that all meet the same state of the machine.
import type { Remote } from "./hosts/remote.js";
import type { Contender, Player, Turn } from "./players/player.js";
import { untilQuiet } from "./quiet.js";
import { progress } from "./report/progress.js";

/** Turns played at a stretch, and the turns on either side of a stated one that its time is the median of. */
export const BLOCK = 10;

export interface Lane<P extends Player = Player> {
  readonly player: Remote<P>;
  /** The first is turn 1. */
  readonly turns: Turn[];
}

export class Race<Name extends string, P extends Player = Player> {
  readonly lanes = {} as Record<Name, Lane<P>>;

  /** Starts and warms up the contenders, runs `work`, checks each transcript, and ends the processes. */
  static async run<Name extends string, P extends Player, R>(
    start: (name: Name) => Promise<Remote<P>>,
    contenders: Record<Name, Contender>,
    warmUp: number,
    work: (race: Race<NoInfer<Name>, P>) => Promise<R>,
  ): Promise<R> {
    const race = new Race<Name, P>();
    try {
      for (const name of Object.keys(contenders) as Name[]) {
        progress(`warming up ${name}`);
        race.lanes[name] = { player: await start(name), turns: [] };
        await race.#player(name).call("start", contenders[name], warmUp);
      }
      const result = await work(race);
      await race.each((player) => player.call("check"));
      return result;
    } finally {
      await race.each((player) => player.close());
    }
  }

  #player(name: Name): Remote<Player> {
    return this.lanes[name].player as Remote<Player>;
  }

  /** Asks one contender after another. */
  async each<T>(ask: (player: Remote<Player>, name: Name) => Promise<T>): Promise<Record<Name, T>> {
    const answers = {} as Record<Name, T>;
    for (const name of Object.keys(this.lanes) as Name[]) answers[name] = await ask(this.#player(name), name);
    return answers;
  }

  async playUntil(last: number): Promise<void> {
    const { turns: played } = Object.values<Lane<P>>(this.lanes)[0];
    while (played.length < last) {
      const until = Math.min(last, played.length + BLOCK);
      progress(`turn ${until}`);
      await this.each(async (player, name) => {
        await untilQuiet();
        this.lanes[name].turns.push(...(await player.call("playUntil", until)));
      });
    }
  }

  /** The time of a turn, as the median of those around it. */
  ms(name: Name, turn: number): number {
    const { turns } = this.lanes[name];
    if (turns.length < turn + BLOCK) throw new Error(`The turns after ${turn} have not been played.`);
    const reach = Math.min(BLOCK, turn - 1);
    return median(turns.slice(turn - 1 - reach, turn + reach).map(({ ms }) => ms));
  }
}

/** workerd's clock counts whole milliseconds. Such samples are taken as spread evenly over their millisecond. */
export function median(samples: readonly number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = sorted[sorted.length >> 1];
  if (!sorted.every(Number.isInteger)) return middle;
  const [first, last] = [sorted.indexOf(middle), sorted.lastIndexOf(middle)];
  return middle - 0.5 + (sorted.length / 2 - first) / (last - first + 1);
}
