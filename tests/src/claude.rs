//! The real Claude Code.

use serde_json::{Value, json};

use crate::agents::Turn;
use crate::rig;
use crate::world::{Machine, write};

pub const BYPASS: [&str; 2] = ["--permission-mode", "bypassPermissions"];

pub fn step(tool: &str, input: Value) -> Value {
    json!({ "name": tool, "input": input })
}

pub fn bash(command: &str) -> Value {
    step("Bash", json!({ "command": command }))
}

impl Machine {
    /// On a terminal it would first ask about its look, the key and the folder.
    pub fn skip_claudes_first_start(&self) {
        let projects = json!({ self.project.to_str().unwrap(): { "hasTrustDialogAccepted": true } });
        let key = json!({ "approved": ["dummy-key"] });
        let state = json!({ "hasCompletedOnboarding": true, "customApiKeyResponses": key, "projects": projects });
        write(&self.user_folder().join(".claude.json"), state.to_string());
    }

    /// Gives Claude Code these MCP servers of the person's own, and installs Countersign.
    pub fn gate_claude(&self, servers: &[&str]) {
        self.give_servers("claude", servers);
        self.run(&["install", "claude"]).exits(0);
    }

    pub fn mcp_config(&self, servers: &[&str]) -> String {
        let server = json!({ "command": "node", "args": [rig("mock-mcp.mjs"), self.path("mcp-calls")] });
        json!({ "mcpServers": Value::from_iter(servers.iter().map(|name| (*name, server.clone()))) }).to_string()
    }

    pub fn claude(&self, steps: &[Value], options: &[&str]) -> Turn {
        self.agent("claude", steps, options)
    }
}
