// The steps of a script, and the tool call that each becomes in the agent at hand.
//   {"shell": COMMAND}   {"write": PATH, "text": TEXT}   {"server": SERVER, "tool": TOOL, "args": {…}}
//   {"tool": NAME, "args": {…}}     a tool that the agent offers, by its exact name
//   {"name": NAME, "input": {…}}    this very call, whether or not the agent offers the tool
// With "after": TEXT, the model ends its turns until it has been told that. PLAN_FILE is where Claude Code wants its plan.

// The arguments of each agent's own tools, by the tool's name.
const SHELL = {
  Bash: (step) => ({ command: step.shell }),
  bash: (step) => ({ command: step.shell, description: "A scripted step" }),
  exec_command: (step) => ({ cmd: step.shell }),
  run_shell_command: (step) => ({ command: step.shell }),
  terminal: (step) => ({ command: step.shell }),
};
const WRITE = {
  Write: (step) => ({ file_path: step.write, content: step.text }),
  write: (step) => ({ filePath: step.write, content: step.text }),
  create: (step) => ({ path: step.write, file_text: step.text }),
  write_file: (step, schema) => ({ [schema?.properties?.path ? "path" : "file_path"]: step.write, content: step.text }),
  apply_patch: (step) => `*** Begin Patch\n*** Add File: ${step.write}\n${step.text.replace(/^/gm, "+")}\n*** End Patch\n`,
};

// Agents rewrite the punctuation in MCP names, so names are compared without it.
const bare = (name) => name.replace(/[^a-z0-9]/gi, "").toLowerCase();

// Codex's current models reach every tool from JavaScript, through one tool named exec.
function codeFor(step) {
  const [name, args] =
    "shell" in step ? ["exec_command", SHELL.exec_command(step)]
    : "write" in step ? ["apply_patch", WRITE.apply_patch(step)]
    : [step.server ? `mcp${step.server}${step.tool}` : step.tool, step.args ?? {}];
  return `// @exec: {"yield_time_ms": 900000}
const tool = ALL_TOOLS.find((t) => (${bare})(t.name) === "${bare(name)}");
text(tool ? await tools[tool.name](${JSON.stringify(args)}) : "no such tool among: " + ALL_TOOLS.map((t) => t.name));`;
}

// Qwen Code adds a hash to a name that it rewrites. Copilot CLI and OpenCode have no "mcp" in front.
function isMcpName(step, name) {
  const spellings = [name, name.replace(/_[a-z0-9]{7}$/, ""), `mcp${name}`];
  return spellings.map(bare).includes(bare(`mcp${step.server}${step.tool}`));
}

// `raw` is the whole request. There is no call if the agent has no tool for the step.
export function callFor(step, tools, raw) {
  if (step.write === "PLAN_FILE") step = { ...step, write: raw.match(/\/[\w./-]+\/plans\/[\w-]+\.md/)?.[0] };
  if ("name" in step) return { ...tools.find((tool) => tool.name === step.name), name: step.name, args: step.input };
  const own = "shell" in step ? SHELL : "write" in step ? WRITE : undefined;
  const fullName = (tool) => (tool.namespace ?? "") + tool.name;
  const isMeant = (tool) =>
    own ? Object.hasOwn(own, tool.name)
    : step.server ? isMcpName(step, fullName(tool))
    : [tool.name, fullName(tool)].includes(step.tool);
  const args = step.args ?? {};
  const tool = tools.find(isMeant);
  if (tool) return { ...tool, args: own ? own[tool.name](step, tool.schema) : args };
  const exec = tools.find(({ type, name }) => type === "custom" && name === "exec");
  if (exec) return { ...exec, args: codeFor(step) };
  // Claude Code and Qwen Code name MCP tools only in the prompt; Qwen Code calls them through tool_call.
  const name = step.server && raw.match(/mcp__[\w.-]+/g)?.find((found) => isMcpName(step, found));
  if (!name) return;
  return tools.some((one) => one.name === "tool_call") ? { name: "tool_call", args: { name, arguments: args } } : { name, args };
}
