// Who may sync with which hub. A device's cookie and a link each hold a hub's name and a secret of their own.

import { type Context, Hono } from "hono";
import { getCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import { forward } from "langgraph-checkpoint-edge/cloudflare";
import type { Env } from "./env.js";
import { hashOf, keepInCookie, newSecret } from "./secrets.js";
import type { SyncObject } from "./sync-object.js";

const COOKIE = "device";
const LINK_SECONDS = 600;

type SyncContext = Context<{ Bindings: Env }>;

interface Claim {
  readonly name: string;
  readonly hub: DurableObjectStub<SyncObject>;
  /** The hash of the secret, for the hub to check. */
  readonly proof: string;
}

async function claimOf(c: SyncContext, token: string | undefined): Promise<Claim | undefined> {
  const [, name, secret] = /^([0-9a-f]{32})\.([0-9a-f]{64})$/.exec(token ?? "") ?? [];
  return name && secret ? { name, hub: c.env.HUBS.getByName(name), proof: await hashOf(secret) } : undefined;
}

async function deviceOf(c: SyncContext): Promise<Claim | undefined> {
  const claim = await claimOf(c, getCookie(c, COOKIE));
  return (await claim?.hub.hasDevice(claim.proof)) ? claim : undefined;
}

async function requireDevice(c: SyncContext): Promise<Claim> {
  const device = await deviceOf(c);
  if (device) return device;
  throw new HTTPException(401, {
    message: "This browser was removed, or has lost its cookie. Open a new link from another device.",
  });
}

export const syncRoutes = new Hono<{ Bindings: Env }>()
  .post("/device", async (c) => {
    // A device that has a hub keeps it. Any other gets a new one, whose name it cannot choose.
    let token = (await deviceOf(c)) && getCookie(c, COOKIE);
    if (!token) {
      const [name, secret] = [newSecret().slice(32), newSecret()];
      await c.env.HUBS.getByName(name).addDevice(await hashOf(secret));
      token = `${name}.${secret}`;
    }
    keepInCookie(c, COOKIE, token);
    return c.body(null, 204);
  })
  .get("/devices", async (c) => {
    const { hub, proof } = await requireDevice(c);
    return c.json({ devices: await hub.devices(), ownId: proof, linkId: await hub.openLink() });
  })
  .delete("/devices/:id", async (c) => {
    await (await requireDevice(c)).hub.removeDevice(c.req.param("id"));
    return c.body(null, 204);
  })
  .post("/link", async (c) => {
    const [{ name, hub }, secret] = [await requireDevice(c), newSecret()];
    const seconds = Number(c.env.LINK_SECONDS) || LINK_SECONDS;
    const id = await hashOf(secret);
    await hub.setLink(id, seconds);
    return c.json({ id, link: `${name}.${secret}`, seconds });
  })
  .post("/join", async (c) => {
    const [link, secret] = [await claimOf(c, await c.req.text()), newSecret()];
    if (!(await link?.hub.redeem(link.proof, await hashOf(secret)))) {
      throw new HTTPException(404, {
        message: "That link has been used, has expired or is incomplete. Make a new one.",
      });
    }
    const before = await deviceOf(c);
    await before?.hub.removeDevice(before.proof);
    keepInCookie(c, COOKIE, `${link?.name}.${secret}`);
    return c.body(null, 204);
  });

export async function toHub(c: SyncContext): Promise<Response> {
  const response = await forward((await requireDevice(c)).hub, c.req.raw);
  return new Response(response.body, response);
}
