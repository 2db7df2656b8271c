// What the server answers, whatever the transport. Every tool echoes, and does what these arguments say first:
//   hold      waits until the test releases it      progress  reports 0, 1 and 2
//   announce  says that the tools have changed      elicit    asks the client for a name
//   size      answers with that many bytes          exit      ends the process with that code
//   say       writes that line as it is             fail      answers with that JSON-RPC error
import { released, setup } from "./state.mjs";

export const VERSION = "io.modelcontextprotocol/protocolVersion";
const SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId";
const QUESTION = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } },
};
const CACHING = { ttlMs: 60000, cacheScope: "public" };

const json = (message) => JSON.stringify({ jsonrpc: "2.0", ...message });
const subscribers = [];

export class Connection {
  #answers = new Map();

  /** `unasked` sends what belongs to no request. */
  constructor(unasked) {
    this.unasked = unasked;
  }

  async receive({ id, method, params = {}, result }, send) {
    if (!method) return this.#answers.get(id)?.(result);
    if (id === undefined) return;
    const isStateless = Boolean(params._meta?.[VERSION]);
    if (isStateless && method === "subscriptions/listen") {
      const notify = (method, more) => send(json({ method, params: { _meta: { [SUBSCRIPTION]: id }, ...more } }));
      subscribers.push(notify);
      notify("notifications/subscriptions/acknowledged", { notifications: {} });
      return new Promise(() => {});
    }
    try {
      if (!isStateless && method !== "initialize" && !this.isGreeted) throw { code: -32600, message: "Not initialized" };
      const result = await this.#result(method, params, send, isStateless);
      send(json({ id, result: isStateless ? { resultType: "complete", ...result } : result }));
    } catch ({ code = -32603, message }) {
      send(json({ id, error: { code, message } }));
    }
  }

  #result(method, params, send, isStateless) {
    const [{ capabilities = { tools: {} } }, caching] = [setup(), isStateless ? CACHING : {}];
    if (method === "tools/call") return this.#call(params, send, isStateless);
    if (method === "server/discover") return { supportedVersions: ["2026-07-28"], capabilities, ...caching };
    if (method === "rig/mirror") return params;
    if (method === "ping" && !isStateless) return {};
    if (method === "initialize" && !isStateless) {
      this.isGreeted = true;
      return { protocolVersion: params.protocolVersion, capabilities, serverInfo: { name: "rig", version: "1" } };
    }
    if (method !== "tools/list") throw { code: -32601, message: "Method not found" };
    const { tools, page = tools.length } = setup();
    const end = Number(params.cursor ?? 0) + page;
    return { tools: tools.slice(end - page, end), nextCursor: end < tools.length ? String(end) : undefined, ...caching };
  }

  async #call({ name, arguments: args = {}, _meta, inputResponses }, send, isStateless) {
    let text = `ran ${name} ${JSON.stringify(args)}`;
    if (args.hold) await released();
    if (args.exit) process.exit(args.exit);
    if (args.say) send(args.say);
    if (args.fail) throw args.fail;
    if (args.size) text = "x".repeat(args.size);
    if (args.announce && isStateless) subscribers.forEach((notify) => notify("notifications/tools/list_changed"));
    if (args.announce && !isStateless) send(json({ method: "notifications/tools/list_changed" }));
    for (const progress of args.progress ? [0, 1, 2] : []) {
      send(json({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress } }));
    }
    if (args.elicit && isStateless && !inputResponses) {
      return { resultType: "input_required", inputRequests: { who: QUESTION }, requestState: "round-1" };
    }
    if (args.elicit) text += ` for ${(inputResponses?.who ?? (await this.#ask(send))).content.name}`;
    return { content: [{ type: "text", text }] };
  }

  /** Its ids are the client's too, which a proxy must keep apart. */
  #ask(send) {
    const id = this.#answers.size + 2;
    send(json({ id, ...QUESTION }));
    return new Promise((resolve) => this.#answers.set(id, resolve));
  }
}
