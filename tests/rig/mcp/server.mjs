#!/usr/bin/env node
// server.mjs FOLDER [http]: an MCP server of every revision, on stdio or on a free port of loopback, which it prints.
// It reads FOLDER/setup.json for each message, and appends all that it is sent to FOLDER/received.
import { createInterface } from "node:readline";
import { listen } from "./http.mjs";
import { Connection } from "./protocol.mjs";
import { record } from "./state.mjs";

if (process.argv[3] === "http") {
  listen();
} else {
  record({ environment: process.env, pid: process.pid });
  const write = (text) => process.stdout.write(text + "\n");
  const connection = new Connection(write);
  const lines = createInterface({ input: process.stdin }).on("close", () => process.exit(0));
  lines.on("line", (body) => {
    record({ body });
    connection.receive(JSON.parse(body), write);
  });
}
