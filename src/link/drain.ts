/**
 * Reads the body of a request that was answered without it, such as a refused one. workerd otherwise closes the
 * connection without notice, and the client loses its next request. A body of no stated length, or over the limit, is left.
 */
export async function drain(request: Request, limit: number): Promise<void> {
  let left = Number(request.headers.get("content-length"));
  if (request.bodyUsed || !(left > 0 && left <= limit)) return;
  const sink = new WritableStream<Uint8Array>({
    write({ length }) {
      if ((left -= length) < 0) throw new RangeError("The body is longer than its Content-Length.");
    },
  });
  // The response stands, whether or not the rest arrives.
  await request.body?.pipeTo(sink).catch(() => {});
}
