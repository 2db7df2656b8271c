//! The real Claude Code, with a scripted model and a dummy key. It runs only where loopback is the only network.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::process::Running;
use crate::world::{Machine, write};
use crate::{eventually, rig, tool};

pub const BYPASS: [&str; 2] = ["--permission-mode", "bypassPermissions"];

pub struct Claude {
    pub process: Running,
    _model: Running,
    results: PathBuf,
    steps: usize,
}

pub fn step(tool: &str, input: Value) -> Value {
    json!({ "name": tool, "input": input })
}

pub fn bash(command: &str) -> Value {
    step("Bash", json!({ "command": command }))
}

fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Machine {
    /// Installs the hook, and gives Claude Code these MCP servers of the person's own.
    pub fn gate_claude(&self, servers: &[&str]) {
        write(&self.user_folder().join(".claude.json"), self.mcp_config(servers));
        self.run(&["install", "claude"]).exits(0);
    }

    pub fn mcp_config(&self, servers: &[&str]) -> String {
        let server = json!({ "command": "node", "args": [rig("mock-mcp.mjs"), self.path("mcp-calls")] });
        json!({ "mcpServers": Value::from_iter(servers.iter().map(|name| (*name, server.clone()))) }).to_string()
    }

    /// The calls that its MCP servers have received.
    pub fn mcp_calls(&self) -> Vec<Value> {
        json_lines(&self.path("mcp-calls"))
    }

    pub fn claude(&self, steps: &[Value], options: &[&str]) -> Claude {
        let devices = fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(devices.lines().count(), 3, "an agent runs only in an isolated test");
        let (script, results) = (self.path("script.json"), self.path("results.jsonl"));
        write(&script, json!(steps).to_string());
        write(&results, "");
        let model = Running::start(self.program("node").arg(rig("mock-model.mjs")).args([&script, &results]));
        let port = eventually("the scripted model", || model.line_from(0));

        let mut command = self.program(tool("claude/node_modules/.bin/claude"));
        command.args(["-p", "Run the scripted steps."]).args(options).env_remove("COUNTERSIGN_HOME");
        command
            .env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", port.trim()))
            .env("ANTHROPIC_API_KEY", "dummy-key");
        // As root, Claude Code accepts bypassPermissions only with IS_SANDBOX.
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("IS_SANDBOX", "1");
        Claude { process: Running::fed(&mut command, ""), _model: model, results, steps: steps.len() }
    }
}

impl Claude {
    /// Waits for the end of the turn, and returns what the model was told for each step.
    #[track_caller]
    pub fn told(self) -> Vec<String> {
        let ended = self.process.end();
        let told: Vec<_> = json_lines(&self.results).iter().map(|text| text.as_str().unwrap().to_owned()).collect();
        assert_eq!(told.len(), self.steps, "{told:?} {ended:?}");
        told
    }
}
