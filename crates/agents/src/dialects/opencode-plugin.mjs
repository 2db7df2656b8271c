// Holds each of OpenCode's tool calls for Countersign. `countersign install` writes this file, and `uninstall` removes it.
import { spawn } from "node:child_process";

const COMMAND = "";

/** @typedef {{tool_name: string, tool_input: unknown, permission?: string, amends?: true}} Call */
/** @typedef {{tool_input?: object, additionalContext?: string}} Amended */
/** @typedef {{decision?: string, reason?: string, hookSpecificOutput?: Amended}} Reply */

/** @type {Set<{ids: string[], stop: () => void}>} Each with its session, and the prompt that it may answer. */
const waiting = new Set();
/** @type {Map<string, string>} The conversation that each subagent's session is part of. */
const conversations = new Map();
/** @type {Map<string, {session: string, call: Call, note?: string}>} The calls that have passed the hook, and not ended. */
const running = new Map();
/** @type {Map<string, {ending: string, message: string}>} How each turn that is under way would end now. */
const turns = new Map();

/**
 * Throws if the hook fails.
 * @param {string} event
 * @param {string[]} ids
 * @param {string} cwd
 * @param {Call | {prompt: string} | {ending: string, message: string, takes_reply: boolean}} [call]
 * @returns {Promise<Reply>}
 */
async function tell(event, ids, cwd, call) {
  // The person's own hook on Windows is written for PowerShell.
  const hook = COMMAND.startsWith("try {")
    ? spawn("powershell.exe", ["-NoProfile", "-NonInteractive", "-Command", COMMAND], { windowsHide: true })
    : spawn(process.platform === "win32" ? "sh" : "/bin/sh", ["-c", COMMAND]);
  const held = { ids: event === "session.idle" ? [`reply to ${ids[0]}`] : ids, stop: () => void hook.kill("SIGKILL") };
  let out = "";
  let err = "";
  hook.stdout.on("data", (piece) => (out += piece));
  hook.stderr.on("data", (piece) => (err += piece));
  hook.stdin.on("error", () => {});
  hook.stdin.end(JSON.stringify({ hook_event_name: event, session_id: conversations.get(ids[0]) ?? ids[0], cwd, ...call }));
  if (call && !("prompt" in call)) waiting.add(held);
  const code = await new Promise((done, fail) => hook.on("close", done).on("error", fail)).finally(() => waiting.delete(held));
  const reply = out.trim() ? JSON.parse(out) : {};
  if (code !== 0) throw new Error(reply.reason ?? (err.trim() || "Countersign did not allow this call."));
  return reply;
}

/**
 * Throws unless the hook lets the call pass.
 * @param {string} event
 * @param {string} session
 * @param {string} cwd
 * @param {Call} call
 * @returns {Promise<Amended>}
 */
async function hold(event, session, cwd, call) {
  const { decision = "allow", reason, hookSpecificOutput = {} } = await tell(event, [session], cwd, call);
  if (decision !== "allow") throw new Error(reason);
  return hookSpecificOutput;
}

/** @param {string} id A session or a prompt whose hooks are to give up. */
function release(id) {
  waiting.forEach((held) => held.ids.includes(id) && held.stop());
}

export default {
  id: "countersign",
  // OpenCode 1.
  server: async ({ client, directory }) => ({
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const call = { tool_name: tool, tool_input: args ?? {} };
      const amended = await hold("tool.execute.before", sessionID, directory, { ...call, amends: true });
      // OpenCode runs this very object, and would not see another in its place.
      if (amended.tool_input) Object.assign(args, amended.tool_input);
      running.set(callID, { session: sessionID, call, note: amended.additionalContext });
    },
    "tool.execute.after": async ({ callID }, result) => {
      const note = running.get(callID)?.note;
      running.delete(callID);
      if (note && Array.isArray(result?.content)) result.content.push({ type: "text", text: note });
      else if (note && result) result.output = `${result.output ?? ""}\n\n${note}`;
    },
    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = (parts ?? []).filter((part) => part.type === "text" && !part.synthetic);
      // A subagent's prompt is not the person's. Theirs does not wait for the hook.
      if (conversations.has(sessionID)) return;
      // It takes the place of any reply that is still awaited.
      release(`reply to ${sessionID}`);
      turns.set(sessionID, { ending: "done", message: "" });
      tell("chat.message", [sessionID], directory, { prompt: typed.map((part) => part.text).join("\n") }).catch(() => {});
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      const turn = turns.get(sessionID);
      if (turn && text?.trim()) turn.message = text;
    },
    event: async ({ event: { type, properties } }) => {
      const session = properties?.sessionID ?? properties?.info?.id;
      const call = type === "permission.asked" && running.get(properties.tool?.callID)?.call;
      // Its own prompt shows meanwhile, and the first answer counts.
      if (call) {
        tell(type, [session, properties.id], directory, { ...call, permission: properties.permission })
          .then(({ decision }) => {
            const body = { response: decision === "allow" ? "once" : "reject" };
            return decision && client.postSessionIdPermissionsPermissionId({ path: { id: session, permissionID: properties.id }, body });
          })
          .catch(() => {});
      }
      if (type === "permission.replied") release(properties.requestID);
      // A turn that ends while its call waits was cancelled.
      if (type === "session.idle") {
        release(session);
        running.forEach((one, id) => one.session === session && running.delete(id));
      }
      const turn = turns.get(session);
      if (type === "session.error" && turn) {
        const isAborted = properties.error?.name === "MessageAbortedError";
        Object.assign(turn, { ending: isAborted ? "closed" : "failed", message: properties.error?.data?.message ?? "" });
      }
      if (type === "session.idle" && turn) {
        turns.delete(session);
        // With `run` it exits now, and would not hear a reply.
        tell(type, [session], directory, { ...turn, takes_reply: !process.argv.includes("run") })
          .then(({ reason: text }) => text && client.session.promptAsync({ path: { id: session }, body: { parts: [{ type: "text", text }] } }))
          .catch(() => {});
      }
      const parent = type === "session.created" && properties?.info?.parentID;
      if (parent) conversations.set(session, conversations.get(parent) ?? parent);
      // A subagent's start and end are not those of its conversation.
      if (conversations.has(session)) return;
      if (type === "session.created" || type === "session.deleted") await tell(type, [session], directory).catch(() => {});
    },
  }),
  // OpenCode 2.
  setup: (context) =>
    void context.tool?.hook?.("execute.before", async ({ tool, input, sessionID }) => {
      const call = { tool_name: tool, tool_input: input ?? {} };
      await hold("execute.before", sessionID, context.location?.directory ?? process.cwd(), call);
    }),
};
