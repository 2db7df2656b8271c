#!/usr/bin/env node
// sdk-client.mjs TOOLS JOB: the official TypeScript client, from the packages in the folder TOOLS.
// JOB is {sdk: 1 or 2, url or command, calls: [{name, arguments}]}. Prints the tools' names, then each call's result.
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { sdk, url, command, calls } = JSON.parse(process.argv[3]);
const modules =
  sdk === 1 ? ["index", "stdio", "sse", "streamableHttp"].map((name) => `sdk/client/${name}.js`) : ["client", "client/stdio"];
const { Client, StdioClientTransport, SSEClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...modules.map((name) => require(`@modelcontextprotocol/${name}`)),
);

const Remote = url?.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
const client = new Client({ name: "rig", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(
  url ? new Remote(new URL(url)) : new StdioClientTransport({ command: command[0], args: command.slice(1), env: process.env }),
);
console.log(JSON.stringify((await client.listTools()).tools.map(({ name }) => name)));
for (const call of calls) {
  const options = { onprogress: () => {}, resetTimeoutOnProgress: true };
  const result = await (sdk === 1 ? client.callTool(call, undefined, options) : client.callTool(call, options));
  console.log(JSON.stringify({ isError: Boolean(result.isError), text: result.content[0].text }));
}
await client.close();
