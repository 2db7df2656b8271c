// What lies around a phone, on loopback: a static host, a push service as Firefox knows one, and the way to the relay.
//
//   phone-surroundings.mjs APP_FOLDER RELAY_URL
//
// It reads one order a line, and answers each with what it has seen. Only a browser's connections are tampered with.

import { createPublicKey, randomUUID, verify } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { extname, join } from "node:path";
import { createInterface } from "node:readline";

import { WebSocket, WebSocketServer } from "ws";

const [folder, relay] = process.argv.slice(2);
const [HOST_PORT, RELAY_PORT, PUSH_PORT] = [8001, 8002, 8003];
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".png": "image/png" };

/** @type {"honest" | "down" | "loses" | "pretends" | "damages"} */
let manner = "honest";
const seen = { keys: null, withheld: 0, damaged: 0, pushes: 0, subscriptions: 0, expired: 0 };

// The host sends no header but the type, and knows none for WebAssembly.
createServer(async ({ url, socket }, response) => {
  if (manner === "down") return socket.destroy();
  if (!url.startsWith("/app/")) return response.setHeader("content-type", "text/html").end("<p>Another page");
  const name = url.slice("/app/".length) || "index.html";
  const content = await readFile(join(folder, name)).catch(() => null);
  response.writeHead(content ? 200 : 404, { "content-type": TYPES[extname(name)] ?? "application/octet-stream" });
  response.end(content);
}).listen(HOST_PORT, "127.0.0.1");

const [phones, mail] = [new Set(), []];
/** @type {(head: object, body?: Buffer) => Buffer} */
const frame = (head, body = Buffer.of()) => Buffer.concat([Buffer.from(`\0${JSON.stringify(head)}\n`), body]);
/** Of a frame that is one message. @type {(message: Buffer) => Record<string, any>} */
const headOf = (message) => {
  try {
    return message[0] === 0 ? JSON.parse(message.subarray(1, message.indexOf(10))) : {};
  } catch {
    return {};
  }
};

const way = createServer((asked, response) => {
  const { method, headers } = asked;
  const pass = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
  asked.pipe(request(relay.replace("ws:", "http:") + asked.url, { method, headers }, pass).on("error", () => response.destroy()));
}).listen(RELAY_PORT, "127.0.0.1");

new WebSocketServer({ server: way }).on("connection", (near, { url, headers: { origin } }) => {
  if (origin && manner === "down") return near.terminate();
  const far = new WebSocket(relay + url, { origin });
  for (const [one, other] of [
    [near, far],
    [far, near],
  ])
    one.on("error", () => {}).on("close", () => other.close());
  if (origin) phones.add(near.on("close", () => phones.delete(near)));
  near.on("message", (message) => {
    const { type, tag, role, key } = origin ? headOf(message) : {};
    if (role?.sandbox) seen.keys = { id: key, seal: role.sandbox.pass.seal };
    if (!["send", "stop"].includes(type) || !["loses", "pretends"].includes(manner)) return far.send(message);
    seen.withheld++;
    if (manner === "pretends") near.send(frame({ type: "stored", tag }));
  });
  far.on("message", (message) => {
    if (origin && headOf(message).type === "mail") {
      mail.push(Buffer.from(message));
      if (manner === "damages") [message[message.length - 40], seen.damaged] = [~message.at(-40), seen.damaged + 1];
    }
    near.send(message);
  });
});

/** By its channel, the key that a subscription is bound to. */
const channels = new Map();
let browser;

/** @type {(authorization: string, key: Buffer) => boolean} */
function isSignedBy(authorization, key) {
  const [, signed, claims, signature] = /^vapid t=([^.]+\.([^.]+))\.([^,]+),/.exec(authorization) ?? [];
  if (!signed) return false;
  const [x, y] = [key.subarray(1, 33), key.subarray(33)].map((half) => half.toString("base64url"));
  const signer = {
    key: createPublicKey({ format: "jwk", key: { kty: "EC", crv: "P-256", x, y } }),
    dsaEncoding: "ieee-p1363",
  };
  const isForUs = JSON.parse(Buffer.from(claims, "base64url")).aud === `http://127.0.0.1:${PUSH_PORT}`;
  return isForUs && verify("sha256", Buffer.from(signed), signer, Buffer.from(signature, "base64url"));
}

const service = createServer(({ url, headers }, response) => {
  const channelID = url.slice(1);
  if (!channels.has(channelID)) return response.writeHead(410).end(() => seen.expired++);
  if (!headers.ttl || !isSignedBy(headers.authorization, channels.get(channelID))) return response.writeHead(403).end();
  seen.pushes++;
  browser.send(JSON.stringify({ messageType: "notification", channelID, version: randomUUID() }));
  response.writeHead(201).end();
});
new WebSocketServer({ server: service }).on("connection", (socket) => {
  browser = socket
    .on("error", () => {})
    .on("message", (message) => {
      const { messageType, channelID, key, uaid = randomUUID() } = JSON.parse(message);
      const reply = (more) => socket.send(JSON.stringify({ messageType, channelID, status: 200, ...more }));
      if (messageType === "hello") reply({ uaid, use_webpush: true });
      if (messageType === "unregister") reply(channels.delete(channelID));
      if (messageType === "register") {
        channels.set(channelID, Buffer.from(key, "base64url"));
        seen.subscriptions++;
        reply({ pushEndpoint: `http://127.0.0.1:${PUSH_PORT}/${channelID}` });
      }
    });
});
await new Promise((resolve) => service.listen(PUSH_PORT, "127.0.0.1", resolve));

for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  manner = order.manner ?? manner;
  if (order.expire) channels.clear();
  for (const phone of phones) {
    if (order.hang_up) phone.terminate();
    if (order.replay) for (const message of mail) phone.send(message);
    if (order.forge) phone.send(frame({ type: "mail", seq: 0, age_ms: 0 }, Buffer.from(order.forge, "hex")));
  }
  console.log(JSON.stringify({ ...seen, phones: phones.size }));
}
