// Holds each of OpenCode's tool calls for Countersign. `countersign install` writes this file, and `uninstall` removes it.
import { spawn } from "node:child_process";

const COMMAND = "";

/** @type {Set<{session: string, stop: () => void}>} */
const waiting = new Set();
/** @type {Map<string, string>} The conversation that each subagent's session is part of. */
const conversations = new Map();

/**
 * Throws unless the hook lets the event pass.
 * @param {string} event
 * @param {string} session
 * @param {string} cwd
 * @param {{tool_name: string, tool_input: unknown}} [call]
 * @returns {Promise<void>}
 */
async function tell(event, session, cwd, call) {
  // The person's own hook on Windows is written for PowerShell.
  const hook = COMMAND.startsWith("try {")
    ? spawn("powershell.exe", ["-NoProfile", "-NonInteractive", "-Command", COMMAND], { windowsHide: true })
    : spawn(process.platform === "win32" ? "sh" : "/bin/sh", ["-c", COMMAND]);
  const held = { session, stop: () => void hook.kill("SIGKILL") };
  let out = "";
  let err = "";
  hook.stdout.on("data", (piece) => (out += piece));
  hook.stderr.on("data", (piece) => (err += piece));
  hook.stdin.on("error", () => {});
  hook.stdin.end(JSON.stringify({ hook_event_name: event, session_id: conversations.get(session) ?? session, cwd, ...call }));
  if (call) waiting.add(held);
  const code = await new Promise((done, fail) => hook.on("close", done).on("error", fail)).finally(() => waiting.delete(held));
  const reply = out.trim() ? JSON.parse(out) : { decision: "allow" };
  if (code !== 0 || reply.decision !== "allow") throw new Error(reply.reason ?? (err.trim() || "Countersign did not allow this call."));
}

export default {
  id: "countersign",
  // OpenCode 1.
  server: async ({ directory }) => ({
    "tool.execute.before": ({ tool, sessionID }, { args }) =>
      tell("tool.execute.before", sessionID, directory, { tool_name: tool, tool_input: args ?? {} }),
    event: async ({ event: { type, properties } }) => {
      const session = properties?.sessionID ?? properties?.info?.id;
      // A turn that ends while its call waits was cancelled.
      if (type === "session.idle") waiting.forEach((held) => held.session === session && held.stop());
      const parent = type === "session.created" && properties?.info?.parentID;
      if (parent) conversations.set(session, conversations.get(parent) ?? parent);
      // A subagent's start and end are not those of its conversation.
      if (conversations.has(session)) return;
      if (type === "session.created" || type === "session.deleted") await tell(type, session, directory).catch(() => {});
    },
  }),
  // OpenCode 2.
  setup: (context) =>
    void context.tool?.hook?.("execute.before", ({ tool, input, sessionID }) =>
      tell("execute.before", sessionID, context.location?.directory ?? process.cwd(), { tool_name: tool, tool_input: input ?? {} }),
    ),
};
