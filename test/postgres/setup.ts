import { condaProgram } from "../../scripts/conda.js";
import { startPostgres } from "../../scripts/postgres.js";

/** One server for all files. The tests of a crash start their own. */
export async function setup(project) {
  const server = await startPostgres(condaProgram("postgres", "postgres"), {
    // Hyperdrive connects over TCP.
    listen_addresses: "127.0.0.1",
    max_connections: "300",
    // Waiting for the disk guards only against power loss, and would take most of these suites' time.
    fsync: "off",
    full_page_writes: "off",
  });
  project.provide("postgres", server.address);
  return () => server.dispose();
}
