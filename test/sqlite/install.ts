import { join } from "node:path";
import { ROOT } from "../../scripts/entries.js";
import { installPeers } from "../../scripts/peers.js";

export function setup() {
  installPeers(join(ROOT, "bench"), { optimized: false });
}
