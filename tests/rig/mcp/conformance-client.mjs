// conformance-client.mjs PROGRAM URL: a person and their MCP client, for the conformance suite's client scenarios.
// The client calls each tool through the gate. When the gate says to sign in, the person does, three times at most.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const [program, url] = process.argv.slice(2);
const { client_id, client_secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const linesOf = (child) => createInterface({ input: child.stdout })[Symbol.asyncIterator]();

/** Returns all that the gate said. */
async function callEachTool() {
  const gate = spawn(program, ["mcp", "--name", "crm", "--url", url], { stdio: ["pipe", "pipe", "inherit"] });
  const [lines, said] = [linesOf(gate), []];
  const send = (message) => gate.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  async function ask(method, params) {
    const id = said.length;
    send({ id, method, params });
    for (;;) {
      const message = JSON.parse((await lines.next()).value);
      if (message.id === id) return said.push(message) && message.result;
    }
  }
  if (await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "rig", version: "1" } })) {
    send({ method: "notifications/initialized" });
    const { tools = [] } = (await ask("tools/list", {})) ?? {};
    for (const { name } of tools) await ask("tools/call", { name, arguments: { a: 1, b: 2 } });
  }
  gate.stdin.end();
  await once(gate, "close");
  return JSON.stringify(said);
}

async function signIn() {
  const client = client_id ? ["--client-id", client_id] : ["--client-metadata", "https://conformance-test.local/client-metadata.json"];
  const env = { ...process.env, ...(client_secret && { COUNTERSIGN_CLIENT_SECRET: client_secret }) };
  const login = spawn(program, ["mcp", "login", "--no-browser", "--url", url, ...client], { env, stdio: ["ignore", "pipe", "inherit"] });
  const [ended, { value: page }] = [once(login, "close"), await linesOf(login).next()];
  if (page) await fetch(page);
  return (await ended)[0] === 0;
}

for (let tries = 0; (await callEachTool()).includes("mcp login") && tries < 3; tries++) {
  if (!(await signIn())) process.exit(1);
}
