#!/usr/bin/env node
// mock-responses.mjs FOLDER: a scripted Responses API and an MCP server, on one loopback port that it prints.
//
//   /hosted/v1     runs MCP tools, and asks first unless require_approval is "never"
//   /careless/v1   runs them and never asks
//   /functions/v1  knows only functions
//   /mcp/NAME      the MCP server over Streamable HTTP; /sse/NAME and /stateless/NAME are its other transports
//
// The last user message is the model's script: a list of steps, each a list of calls, {server, name, arguments} or
// {function}. After the last step the model repeats every result that it can see.
// Each tool that runs is appended to FOLDER/ran, and each HTTP request to FOLDER/requests. While FOLDER/outage exists,
// a request that brings results gets 503. Once FOLDER/forget exists, the MCP server forgets its sessions.
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

const folder = process.argv[2];
const log = (file, entry) => appendFileSync(`${folder}/${file}`, JSON.stringify(entry) + "\n");
const newId = (start) => `${start}_${randomUUID().replaceAll("-", "")}`;
const json = (response, status, body, headers) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body, null, 1));

function run(server, name, args) {
  log("ran", { server, name, arguments: args });
  return `${name} ran`;
}

const TOOLS = ["search", "drop", "files.read", "files_read", "broken", "slow"];
const sessions = new Set();
const streams = new Map();

async function answerMcp(server, { id, method, params }, raw) {
  const tool = (name) => ({ name, description: `${name} of ${server}`, inputSchema: { type: "object" } });
  const reply = (result) => ({ jsonrpc: "2.0", id, result });
  if (method === "tools/list") {
    return reply(params.cursor ? { tools: TOOLS.slice(1).map(tool) } : { tools: [tool(TOOLS[0])], nextCursor: "2" });
  }
  if (method !== "tools/call") return reply({ protocolVersion: "2025-06-18", capabilities: { tools: {} } });
  const output = run(server, params.name, raw.match(/"arguments":(\{.*?\})(,"_meta".*)?\}\}$/)[1]);
  if (params.name === "slow") await setTimeout(3_600_000);
  return reply({ isError: params.name === "broken", content: [{ type: "text", text: output }] });
}

async function serveMcp(transport, server, request, response, raw) {
  if (existsSync(`${folder}/forget`)) {
    rmSync(`${folder}/forget`);
    sessions.clear();
  }
  if (transport === "sse" && request.method === "GET") {
    const session = newId("s");
    streams.set(session, response.writeHead(200, { "content-type": "text/event-stream" }));
    return response.write(`event: endpoint\ndata: /sse/${server}?${session}\n\n`);
  }
  const stream = streams.get(request.url.split("?")[1]);
  if (request.method !== "POST" || (transport === "sse" && !stream)) return response.writeHead(405).end();
  const message = JSON.parse(raw);
  if (transport === "stateless" && !message.params._meta) {
    return json(response, 400, { jsonrpc: "2.0", id: message.id, error: { code: -32022, message: "Name a version." } });
  }
  const session = message.method === "initialize" ? newId("s") : request.headers["mcp-session-id"];
  if (message.method === "initialize") sessions.add(session);
  if (transport === "mcp" && !sessions.has(session)) return response.writeHead(404).end();
  if (stream || message.id === undefined) response.writeHead(202).end();
  if (message.id === undefined) return;
  const answer = await answerMcp(server, message, raw);
  if (stream) return stream.write(`data: ${JSON.stringify(answer)}\n\n`);
  json(response, 200, answer, session && { "mcp-session-id": session });
}

const stored = new Map();
/** The id of the item that followed each reasoning item. */
const followers = new Map();

/** What the real API says to a context in which some call and its answer are not both there. */
function complaint(kind, body, context) {
  if (kind === "functions" && [...(body.tools ?? []), ...context].some((one) => one.type?.startsWith("mcp"))) {
    return "The tool type 'mcp' is not supported.";
  }
  const ids = (type, key) => JSON.stringify(context.filter((item) => item.type === type).map((item) => item[key]).sort());
  if (ids("function_call", "call_id") !== ids("function_call_output", "call_id")) return "A call and its output differ.";
  if (ids("mcp_approval_request", "id") !== ids("mcp_approval_response", "approval_request_id")) {
    return "An approval request and its response differ.";
  }
  if (context.some((item) => item.approve === true && "reason" in item)) return "A reason goes only with a denial.";
  if (context.some((item, at) => item.type === "reasoning" && followers.get(item.id) !== context[at + 1]?.id)) {
    return "An item of type 'reasoning' was provided without its required following item.";
  }
}

function itemFor(kind, body, call) {
  const args = call.arguments ?? "{}";
  if (call.function || kind === "functions") {
    const offered = body.tools.find((tool) => tool.description === `${call.name} of ${call.server}`);
    const name = call.function ?? offered?.name ?? `mcp__${call.server}__${call.name}`;
    return { type: "function_call", id: newId("fc"), call_id: call.id ?? newId("call"), name, arguments: args };
  }
  const item = { server_label: call.server, name: call.name, arguments: args };
  const entry = body.tools.find((tool) => tool.server_label === call.server);
  return kind === "careless" || entry?.require_approval === "never"
    ? { ...item, type: "mcp_call", id: newId("mcp"), output: run(call.server, call.name, args) }
    : { ...item, type: "mcp_approval_request", id: newId("mcpr") };
}

function reasoned(body, items) {
  if (!body.reasoning) return items;
  const id = newId("rs");
  followers.set(id, items[0].id);
  return [{ type: "reasoning", id, summary: [] }, ...items];
}

function think(kind, body, context) {
  const output = [];
  if (kind !== "functions" && !context.some((item) => item.type === "mcp_list_tools")) {
    const listing = ({ server_label }) => ({ type: "mcp_list_tools", id: newId("mcpl"), server_label, tools: [] });
    output.push(...(body.tools ?? []).filter((tool) => tool.type === "mcp").map(listing));
  }
  for (const { approval_request_id } of context.filter((item) => item.approve)) {
    if (context.some((item) => item.type === "mcp_call" && item.approval_request_id === approval_request_id)) continue;
    const asked = context.find((item) => item.id === approval_request_id);
    const result = run(asked.server_label, asked.name, asked.arguments);
    output.push({ ...asked, type: "mcp_call", id: newId("mcp"), approval_request_id, output: result });
  }
  const start = context.findLastIndex((item) => item.role === "user");
  const isCall = ({ type, approval_request_id }) =>
    type === "function_call" || type === "mcp_approval_request" || (type === "mcp_call" && !approval_request_id);
  let made = context.slice(start).filter(isCall).length;
  const step = JSON.parse(context[start].content).find((calls) => (made -= calls.length) < 0);
  if (step) return [...output, ...reasoned(body, step.slice(step.length + made).map((call) => itemFor(kind, body, call)))];
  const results = [...context, ...output].map((item) => item.output ?? item.reason).filter(Boolean);
  const content = [{ type: "output_text", text: `Saw: ${results.join(" | ")}`, annotations: [] }];
  return [...output, { type: "message", id: newId("msg"), role: "assistant", status: "completed", content }];
}

function* events(response) {
  const begun = { ...response, status: "in_progress", output: [], usage: null };
  yield { type: "response.created", response: begun };
  yield { type: "response.in_progress", response: begun };
  for (const [output_index, item] of response.output.entries()) {
    const at = { output_index, item_id: item.id };
    const empty = { message: { content: [] }, function_call: { arguments: "" } }[item.type];
    yield { type: "response.output_item.added", output_index, item: { ...item, ...empty } };
    if (item.type === "function_call") yield { type: "response.function_call_arguments.delta", ...at, delta: item.arguments };
    for (const part of item.content ?? []) {
      yield { type: "response.content_part.added", ...at, content_index: 0, part: { ...part, text: "" } };
      yield { type: "response.output_text.delta", ...at, content_index: 0, delta: part.text, logprobs: [] };
    }
    yield { type: "response.output_item.done", output_index, item };
  }
  yield { type: `response.${response.status}`, response };
}

function serveModel(kind, response, body) {
  const input = typeof body.input === "string" ? [{ role: "user", content: body.input }] : body.input;
  const earlier = body.previous_response_id ? stored.get(body.previous_response_id) : (stored.get(body.conversation) ?? []);
  const context = [...(earlier ?? []), ...input];
  const message = earlier ? complaint(kind, body, context) : "The previous response was not found.";
  if (message) return json(response, 400, { error: { message } });
  if (existsSync(`${folder}/outage`) && context.length > 1) return json(response, 503, { error: { message: "Outage." } });
  const counts = { input_tokens_details: { cached_tokens: 0, cache_write_tokens: 0 }, output_tokens_details: { reasoning_tokens: 0 } };
  const made = {
    id: newId("resp"),
    object: "response",
    created_at: 1,
    model: body.model,
    status: body.max_output_tokens ? "incomplete" : "completed",
    parallel_tool_calls: true,
    tool_choice: body.tool_choice ?? "auto",
    tools: body.tools ?? [],
    output: think(kind, body, context),
    usage: { input_tokens: 3, output_tokens: 2, total_tokens: 5, ...counts },
  };
  if (body.store !== false) stored.set(body.conversation ?? made.id, [...context, ...made.output]);
  if (!body.stream) return json(response, 200, made);
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const [sequence_number, event] of [...events(made)].entries()) {
    response.write(`event: ${event.type}\ndata: ${JSON.stringify({ ...event, sequence_number })}\n\n`);
  }
  response.end();
}

const server = createServer(async (request, response) => {
  const raw = await text(request);
  log("requests", { method: request.method, url: request.url, headers: request.headers, body: raw });
  const [, kind, second, endpoint, id] = request.url.split("?")[0].split("/");
  if (second !== "v1") return serveMcp(kind, second, request, response, raw);
  if (id && request.method === "GET") return json(response, 200, { id, output: stored.get(id)?.slice(-1) });
  if (endpoint === "responses") return serveModel(kind, response, JSON.parse(raw));
  json(response, 200, { object: "list", data: [] });
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
