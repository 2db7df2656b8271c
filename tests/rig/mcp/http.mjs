// The server over HTTP, strict about sessions and headers. /sse is the legacy transport, /json answers in lines of JSON,
// and any other path in events. The argument `hangUp` drops the connection; `resume` leaves the answer for a GET.
import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { authorize } from "./oauth.mjs";
import { store } from "./posthog.mjs";
import { Connection, VERSION } from "./protocol.mjs";
import { identity, record, setup } from "./state.mjs";

const sessions = new Map();
const unfetched = new Map();

export function listen() {
  const server = identity() ? https.createServer(identity()) : http.createServer();
  server.on("request", async (request, response) => {
    const [{ method, headers }, body] = [request, await text(request)];
    record({ method, path: request.url, headers, body });
    const reply = (status, json, more) => {
      response.writeHead(status, { ...(json && { "content-type": "application/json" }), ...more });
      return response.end(json && JSON.stringify(json));
    };
    const exchange = { method, headers, body, response, reply, url: new URL(request.url, `http://${headers.host}`) };
    return provide(exchange) || authorize(exchange) || store(exchange) || serve(exchange);
  });
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
}

/** As a preflight's provider, it gives `setup.evidence`, and hangs without. */
function provide({ url, reply }) {
  if (url.pathname === "/moved") return reply(307, null, { location: setup().movedTo });
  if (url.pathname === "/provider") return !setup().evidence || reply(200, setup().evidence);
}

function events(response, headers) {
  response.writeHead(200, { "content-type": "text/event-stream", ...headers }).flushHeaders();
  return (data) => response.write(`event: message\ndata: ${data}\n\n`);
}

function serve(exchange) {
  const { method, headers, url, body, response, reply } = exchange;
  if (url.pathname === "/sse" && method === "GET") {
    const id = randomUUID();
    sessions.set(id, new Connection(events(response)));
    return response.write(`event: endpoint\ndata: /messages?id=${id}\n\n`);
  }
  if (url.pathname === "/sse") return setup().badRequests ? reply(400, { error: "sessionId is required" }) : reply(405);
  if (url.pathname === "/messages") {
    const connection = sessions.get(url.searchParams.get("id"));
    const handled = connection.receive(JSON.parse(body), connection.unasked);
    return setup().acceptsLate ? handled.then(() => reply(202)) : reply(202);
  }
  const message = method === "POST" ? JSON.parse(body) : {};
  const refuse = (status, code, why) => reply(status, { jsonrpc: "2.0", id: message.id ?? null, error: { code, message: why } });
  if (message.params?._meta?.[VERSION]) {
    return areMirrored(headers, message) ? answer(exchange, new Connection(), message) : refuse(400, -32020, "Header mismatch");
  }
  const { epoch = 0 } = setup();
  if (message.method === "initialize") {
    const id = `${epoch}-${randomUUID()}`;
    return answer(exchange, sessions.set(id, new Connection()).get(id), message, { "mcp-session-id": id });
  }
  const id = headers["mcp-session-id"];
  if (!id) return refuse(400, -32600, "No session");
  if (!sessions.has(id) || !id.startsWith(`${epoch}-`)) {
    const error = { code: -32000, message: "Bad Request: No valid session ID provided" };
    return setup().badRequests ? reply(400, { jsonrpc: "2.0", id: null, error }) : refuse(404, -32001, "Session not found");
  }
  if (message.params?.arguments?.failLate) return refuse(400, -32603, "The database session ended");
  if (method === "DELETE") return reply(sessions.delete(id) && 200);
  if (method === "POST") return answer(exchange, sessions.get(id), message);
  const [send, missed] = [events(response), unfetched.get(headers["last-event-id"])];
  if (missed) response.end(`data: ${missed}\n\n`);
  else sessions.get(id).unasked = send;
}

function areMirrored(headers, { method, params }) {
  const tool = setup().tools.find(({ name }) => name === params.name);
  const marked = Object.entries(tool?.inputSchema.properties ?? {}).filter(([, schema]) => schema["x-mcp-header"]);
  const decoded = (value) => value?.replace(/^=\?base64\?(.*)\?=$/, (_, base64) => Buffer.from(base64, "base64"));
  return [
    ["mcp-protocol-version", params._meta[VERSION]],
    ["mcp-method", method],
    ["mcp-name", params.name],
    ...marked.map(([key, schema]) => [`mcp-param-${schema["x-mcp-header"].toLowerCase()}`, params.arguments[key]]),
  ].every(([name, value]) => decoded(headers[name]) === value);
}

async function answer({ url, response, reply }, connection, message, headers) {
  const args = message.params?.arguments ?? {};
  if (args.hangUp) return response.destroy();
  if (message.id === undefined || !message.method) {
    connection.receive(message);
    return reply(202);
  }
  if (url.pathname === "/json") {
    response.writeHead(200, { "content-type": "application/json", ...headers });
    await connection.receive(message, (data) => response.write(data + "\n"));
    return response.end();
  }
  const [send, event] = [events(response, headers), randomUUID()];
  await connection.receive(message, args.resume ? (data) => unfetched.set(event, data) : send);
  response.end(args.resume ? `id: ${event}\nretry: 50\ndata:\n\n` : undefined);
}
