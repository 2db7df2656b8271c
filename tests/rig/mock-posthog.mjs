#!/usr/bin/env node
// mock-posthog.mjs KEY: PostHog's API for run r1 of task t1 in project 1, on 127.0.0.1.
// It prints its port, then one JSON object a line: {"stream": LAST_EVENT_ID} for each connection to the stream, and
// {"answer": PARAMS, "resolved": BOOLEAN} for each permission_response. Each line of its input is one of:
//   {"event": DATA}       adds an event to the stream; with "cut": true, connections break in the middle of it
//   {"drop": true}        breaks the connections
//   {"fail": COUNT}       the next commands get a 502, or the status in "with"
//   {"status": STATUS}    sets the run's status, and ends the connections
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const TASK = "/api/projects/1/tasks/t1/";
const RUN = `${TASK}runs/r1/`;
const frames = [];
const pending = new Set();
const streams = new Set();
let status = "in_progress";
let failures = 0;
let failure = 502;
const print = (value) => console.log(JSON.stringify(value));

function stream(request, response) {
  const last = request.headers["last-event-id"];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.write('event: keepalive\ndata: {"type": "keepalive"}\n\n' + frames.slice(parseInt(last ?? "0")).join(""));
  streams.add(response.on("close", () => streams.delete(response)));
  print({ stream: last ?? null });
}

function command({ id, method, params }) {
  const resolved = method === "permission_response" && pending.delete(params.requestId);
  print({ answer: params, resolved });
  const error = { code: -32000, message: `No pending permission request found for id: ${params.requestId}` };
  return { jsonrpc: "2.0", id, ...(resolved ? { result: { resolved } } : { error }) };
}

const server = createServer(async (request, response) => {
  const reply = (code, body) => response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
  if (request.headers.authorization !== `Bearer ${process.argv[2]}`) return reply(401, { detail: "Invalid key." });
  switch (`${request.method} ${request.url}`) {
    case `GET ${TASK}`:
      return reply(200, { id: "t1", repository: "acme/shop" });
    case `GET ${RUN}`:
      return reply(200, { id: "r1", status });
    case `GET ${RUN}stream/`:
      return stream(request, response);
    case `POST ${RUN}command/`:
      if (failures-- > 0) return reply(failure, { error: "Failed to connect to agent server" });
      return reply(200, command(JSON.parse(await text(request))));
    default:
      return reply(404, { detail: "Not found." });
  }
});
server.listen(0, "127.0.0.1", () => print(server.address().port));

for await (const line of createInterface({ input: process.stdin })) {
  const order = JSON.parse(line);
  if (order.event) {
    const frame = `id: ${frames.length + 1}-0\ndata: ${JSON.stringify(order.event)}\n\n`;
    frames.push(frame);
    if (order.event.type === "permission_request") pending.add(order.event.requestId);
    for (const response of streams) {
      if (order.cut) response.write(frame.slice(0, frame.length / 2), () => response.destroy());
      else response.write(frame);
    }
    if (order.cut) streams.clear();
  }
  if (order.drop) streams.forEach((response) => response.destroy());
  failures = order.fail ?? failures;
  failure = order.with ?? failure;
  if (order.status) {
    status = order.status;
    streams.forEach((response) => response.end());
  }
  print({ done: true });
}
