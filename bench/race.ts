// Runs contenders side by side: each in a process of its own, so that none pays for another's garbage, and by turns,
// so that all meet the same state of the machine.
import type { Remote } from "./hosts/remote.js";
import type { Contender, Player, Turn } from "./players/player.js";
import { untilQuiet } from "./quiet.js";
import { progress } from "./report/progress.js";

/** Turns played at a stretch. */
const BLOCK = 5;
/** The turns on either side of a stated one that count towards its time. */
export const REACH = 30;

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

  ms(name: Name, turn: number): number {
    const { turns } = this.lanes[name];
    if (turns.length < turn + REACH) throw new Error(`The turns after ${turn} have not been played.`);
    const reach = Math.min(REACH, turn - 1);
    return typical(turns.slice(turn - 1 - reach, turn + reach).map(({ ms }) => ms));
  }
}

/**
 * The mean of the middle half. It ignores a pause as a median does, but does not jump when a machine has a fast and a
 * slow phase, or a clock that counts whole milliseconds.
 */
export function typical(samples: readonly number[]): number {
  const quarter = samples.length >> 2;
  const middle = samples.toSorted((a, b) => a - b).slice(quarter, samples.length - quarter);
  return middle.reduce((sum, sample) => sum + sample) / middle.length;
}
