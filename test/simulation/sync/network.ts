import { Process } from "./site.js";

const FAULTS = [
  "lost request",
  "lost reply",
  "cut reply",
  "repeated request",
  "late request",
  "late reply",
  "late reply",
  "hung reply",
];

const broken = () => new TypeError("Injected network failure");

/** Carries requests to the hub, and loses, cuts, repeats and delays some of them. */
export class Network {
  /** One request in so many meets a fault. With 0, none does. */
  faultRate;
  /** Requests that are still on their way, although their senders have gone on. */
  delayed = [];
  #world;
  #random;

  constructor(world, random, faultRate) {
    this.#world = world;
    this.#random = random;
    this.faultRate = faultRate;
  }

  async fetch(sender, url, { method, headers, body }) {
    const random = this.#random;
    const fault = this.faultRate > 0 && random.below(this.faultRate) === 0 ? random.pick(FAULTS) : undefined;
    if (fault) this.#world.log.push(`  ${fault}`);
    const { hasGuest } = sender.site;
    const deliver = async () => {
      if (!hasGuest) return this.#deliver(new Request(url, { method, headers, body }));
      const response = await this.#world.guestHub.fetch(url, { method, headers, body });
      return { response, bytes: new Uint8Array(await response.arrayBuffer()) };
    };
    if (fault === "late request" || fault === "repeated request")
      this.delayed.push(() => void deliver().catch(() => {}));
    const reply = fault === "lost request" || fault === "late request" ? undefined : await deliver().catch(() => {});
    if (fault === "hung reply") await new Promise(() => {});
    for (let turns = fault === "late reply" ? random.below(100) : 0; turns >= 0; turns--) await sender.turn();
    if (!reply || fault === "lost reply") throw broken();
    const { bytes, response } = reply;
    return new Response(fault === "cut reply" ? bytes.subarray(0, random.below(bytes.length)) : bytes, response);
  }

  async #deliver(request) {
    const { hub } = this.#world;
    // As on D1, where each request has a saver of its own.
    const isolate = hub.traits.locks ? hub.process() : new Process(hub);
    let fail;
    const died = new Promise((_, reject) => isolate.onDeath.add((fail = () => reject(broken()))));
    const serve = async () => {
      const response = await isolate.serve(request);
      return { response, bytes: new Uint8Array(await response.arrayBuffer()) };
    };
    isolate.open++;
    try {
      return await Promise.race([serve(), died]);
    } catch (error) {
      if (!isolate.isDead) this.#world.fail(`The hub threw ${error.stack}`);
      throw error;
    } finally {
      isolate.open--;
      isolate.onDeath.delete(fail);
    }
  }
}
