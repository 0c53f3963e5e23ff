import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { BUILD, bundle } from "../build.js";
import { type Methods, type Remote, type Reply, remote } from "./remote.js";
import { scratch } from "./scratch.js";

/** A Node process of its own. With BENCH_PROFILE set, it leaves a CPU profile under its label. */
export async function startNode<T extends Methods>(entry: string, label: string): Promise<Remote<T>> {
  const profile = [
    "--cpu-prof",
    `--cpu-prof-dir=${join(BUILD, "profiles")}`,
    `--cpu-prof-name=${label.replaceAll(/\W+/g, "-")}.cpuprofile`,
  ];
  const execArgv = process.env.BENCH_PROFILE ? profile : [];
  const child = fork(await bundle(entry, "node"), { cwd: scratch(), execArgv });
  const ended = once(child, "exit").then(([code, signal]): Reply => ({ error: `${label} ended: ${code ?? signal}` }));
  return remote(
    (call) => {
      child.send(call);
      return Promise.race([once(child, "message").then(([reply]) => reply as Reply), ended]);
    },
    async () => {
      if (child.connected) child.disconnect();
      await ended;
    },
  );
}
