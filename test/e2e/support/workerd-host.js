// Runs Miniflare as the leader of a process group, so that one signal ends it and its workerd together.
import { Miniflare } from "miniflare";

process.once("disconnect", () => process.kill(-process.pid, "SIGKILL"));
process.once("message", (options) => {
  void new Miniflare(options).ready.then((url) => process.send(url.origin));
});
