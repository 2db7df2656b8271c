// Plays PostHog's MCP Store. Each tool needs approval, unless `setup.states` or a PATCH says otherwise.
import { record, setup } from "./state.mjs";

const INSTALLATION = "/api/environments/1/mcp_server_installations/7";
const patched = {};

export function store({ method, url, body, reply }) {
  const states = () => ({ ...patched, ...setup().states });
  if (url.pathname === `${INSTALLATION}/tools/`) {
    return reply(200, { results: Object.entries(states()).map(([tool_name, approval_state]) => ({ tool_name, approval_state })) });
  }
  if (!url.pathname.startsWith(INSTALLATION) || !body) return false;
  const { id, params, method: called, approval_state } = JSON.parse(body);
  if (method === "PATCH") {
    const tool = url.pathname.match(/\/tools\/([^/]+)\/$/)[1];
    if (setup().isReadOnly) return reply(403, { detail: "Forbidden" });
    patched[tool] = approval_state;
    record({ store: `${tool} is ${approval_state}` });
    return reply(200, { approval_state });
  }
  if (called !== "tools/call") return false;
  const error = {
    needs_approval: { code: -32001, message: `Tool '${params.name}' requires approval before it can be called` },
    do_not_use: { code: -32002, message: `Tool '${params.name}' has been disabled by the user` },
  }[states()[params.name] ?? "needs_approval"];
  if (error) return reply(200, { jsonrpc: "2.0", id, error });
  record({ store: `${params.name} ran` });
}
