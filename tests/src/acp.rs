//! An editor in front of `countersign acp`, with a real agent behind it or one that the test plays.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::process::Running;
use crate::world::{Machine, write};
use crate::{eventually, rig, tool};

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub fn response(id: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

pub struct Editor {
    pub process: Running,
    read: usize,
}

impl Editor {
    pub fn start(command: &mut Command) -> Self {
        Self { process: Running::start(command), read: 0 }
    }

    pub fn says(&mut self, message: impl ToString) {
        self.process.type_line(&message.to_string());
    }

    pub fn try_line(&mut self) -> Option<String> {
        self.process.line_from(self.read).inspect(|line| self.read += line.len())
    }

    #[track_caller]
    pub fn hears(&mut self) -> Value {
        serde_json::from_str(&eventually("a message for the editor", || self.try_line())).unwrap()
    }
}

/// Both ends of one `countersign acp`.
pub struct Wire {
    pub editor: Editor,
    pub machine: Machine,
    agents_output: File,
    agents_input: std::path::PathBuf,
    read: usize,
}

impl Wire {
    /// With a version 1 agent that has no hook, and its conversation `s1`.
    pub fn open(machine: &Machine) -> Self {
        Self::open_as(machine, &[], json!({ "protocolVersion": 1 }))
    }

    /// `greeting` is the agent's answer to `initialize`.
    pub fn open_as(machine: &Machine, options: &[&str], greeting: Value) -> Self {
        let name = format!("agent-{}", rand::random::<u32>());
        let (pipe, agents_input) = (machine.path(&name), machine.path(&format!("{name}.heard")));
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let agents_output = File::options().read(true).write(true).open(&pipe).unwrap();
        let mut command = machine.command(&[&["acp"], options].concat());
        command.args(["--", "sh", "-c", r#"cat "$0" & cat >"$1"; kill $!"#]).args([&pipe, &agents_input]);
        let mut wire = Self {
            editor: Editor::start(&mut command),
            machine: machine.clone(),
            agents_output,
            agents_input,
            read: 0,
        };
        wire.exchange("initialize", json!({ "protocolVersion": 2 }), greeting);
        wire.new_session("s1", json!([]));
        wire
    }

    /// A request of the editor's and its response. Returns the parameters as the agent got them.
    #[track_caller]
    pub fn exchange(&mut self, method: &str, params: Value, result: Value) -> Value {
        self.editor.says(request("e", method, params));
        let heard = self.agent_hears();
        assert_eq!(heard["method"], method);
        self.agent_says(response(&heard["id"], result.clone()));
        assert_eq!(self.editor.hears()["result"], result);
        heard["params"].clone()
    }

    /// Opens a conversation and prompts it. Returns the servers as the agent got them.
    #[track_caller]
    pub fn new_session(&mut self, id: &str, servers: Value) -> Value {
        let result = json!({ "sessionId": id, "modes": { "availableModes": [{ "id": "acceptEdits" }] } });
        let heard = self.exchange("session/new", json!({ "cwd": self.machine.project, "mcpServers": servers }), result);
        self.exchange("session/prompt", json!({ "sessionId": id, "prompt": [] }), json!({}));
        heard["mcpServers"].clone()
    }

    pub fn agent_says(&mut self, message: impl ToString) {
        writeln!(self.agents_output, "{}", message.to_string()).unwrap();
    }

    #[track_caller]
    pub fn agent_hears_line(&mut self) -> String {
        let line = eventually("a message for the agent", || {
            let heard = fs::read_to_string(&self.agents_input).ok()?;
            Some(heard[self.read..].split_once('\n')?.0.to_owned())
        });
        self.read += line.len() + 1;
        line
    }

    #[track_caller]
    pub fn agent_hears(&mut self) -> Value {
        serde_json::from_str(&self.agent_hears_line()).unwrap()
    }

    /// The option that the next response selects, or else its outcome.
    #[track_caller]
    pub fn selected(&mut self) -> String {
        let heard = self.agent_hears();
        let outcome = &heard["result"]["outcome"];
        outcome["optionId"].as_str().or(outcome["outcome"].as_str()).unwrap_or_else(|| panic!("{heard}")).to_owned()
    }

    /// Checks that the editor gets nothing ahead of what the agent says now.
    #[track_caller]
    pub fn editor_heard_nothing(&mut self) {
        self.agent_says(notification("_mark", json!({})));
        assert_eq!(self.editor.hears()["method"], "_mark");
    }
}

/// One turn of the real Claude Code, Gemini CLI or Qwen Code, with a scripted model and a dummy key. The editor does the agent's
/// reads and writes, and gives it the MCP server `crm.eu`.
pub struct Turn {
    editor: Editor,
    machine: Machine,
    _model: Running,
    has_ended: bool,
    pub editor_wrote: Vec<String>,
}

impl Turn {
    pub fn start(machine: &Machine, agent: &str, steps: &[Value]) -> Self {
        assert_eq!(
            fs::read_to_string("/proc/net/dev").unwrap().lines().count(),
            3,
            "an agent runs only in an isolated test"
        );
        let (script, results) = (machine.path("script.json"), machine.path("results.jsonl"));
        write(&script, json!(steps).to_string());
        let model = Running::start(machine.program("node").arg(rig("mock-model.mjs")).args([&script, &results]));
        let url = format!("http://127.0.0.1:{}", eventually("the scripted model", || model.line_from(0)).trim());

        let mut command = machine.command(&["acp", "--"]);
        match agent {
            "claude" => command.arg(tool("claude-acp/node_modules/.bin/claude-agent-acp")),
            _ => command.arg(tool(&format!("{agent}/node_modules/.bin/{agent}"))).arg("--acp"),
        };
        if agent == "claude" {
            // Its own default mode asks a model in place of the editor.
            write(&machine.project.join(".claude/settings.json"), r#"{"permissions":{"defaultMode":"default"}}"#);
            command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", "dummy-key");
            command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        } else if agent == "gemini" {
            let settings = json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } });
            write(&machine.user_folder().join(".gemini/settings.json"), settings.to_string());
            command.env("GOOGLE_GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "dummy-key");
            command.env("GEMINI_CLI_TRUST_WORKSPACE", "true").env("GEMINI_MODEL", "gemini-2.5-pro");
        } else {
            command.args(["--auth-type", "openai", "--approval-mode", "default"]);
            command.env("OPENAI_BASE_URL", url + "/v1").env("OPENAI_API_KEY", "dummy-key").env("OPENAI_MODEL", "mock");
            // Otherwise the first prompt can start before the MCP tools are listed.
            command.env("QWEN_CODE_LEGACY_MCP_BLOCKING", "1");
        }
        let mut editor = Editor::start(command.process_group(0));
        let capabilities = json!({ "fs": { "readTextFile": true, "writeTextFile": true } });
        editor.says(request(
            "initialize",
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": capabilities }),
        ));
        Self { editor, machine: machine.clone(), _model: model, has_ended: false, editor_wrote: Vec::new() }
    }

    /// Plays the editor for the next message, if one has come.
    fn step(&mut self) -> bool {
        let Some(line) = self.editor.try_line() else { return false };
        let message: Value = serde_json::from_str(&line).unwrap();
        let (id, path) = (&message["id"], message["params"]["path"].as_str().unwrap_or(""));
        assert!(message["error"].is_null(), "{message}");
        let reply = match (message["method"].as_str(), id.as_str()) {
            (None, Some("initialize")) => {
                let args = [rig("mock-mcp.mjs"), self.machine.path("mcp-calls")];
                let server = json!({ "name": "crm.eu", "command": tool("node/bin/node"), "args": args, "env": [] });
                request("new", "session/new", json!({ "cwd": self.machine.project, "mcpServers": [server] }))
            }
            (None, Some("new")) => {
                let prompt = json!([{ "type": "text", "text": "Run the scripted steps." }]);
                request(
                    "prompt",
                    "session/prompt",
                    json!({ "sessionId": message["result"]["sessionId"], "prompt": prompt }),
                )
            }
            (None, _) => {
                self.has_ended = true;
                return true;
            }
            (Some("session/request_permission"), _) => panic!("the editor was asked: {message}"),
            (Some("fs/read_text_file"), _) => {
                response(id, json!({ "content": fs::read_to_string(path).unwrap_or_default() }))
            }
            (Some("fs/write_text_file"), _) => {
                write(path.as_ref(), message["params"]["content"].as_str().unwrap());
                self.editor_wrote.push(path.to_owned());
                response(id, json!({}))
            }
            _ if id.is_null() => return true,
            _ => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32601, "message": "Method not found" } }),
        };
        self.editor.says(reply);
        true
    }

    /// Plays the editor until `probe`, which is told whether the turn has ended, gives something.
    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut probe: impl FnMut(bool) -> Option<T>) -> T {
        eventually(what, || {
            while self.step() {}
            probe(self.has_ended)
        })
    }
}

/// Gemini CLI starts itself again, and that process does not end with its input.
impl Drop for Turn {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.editor.process.child), Signal::KILL);
    }
}
