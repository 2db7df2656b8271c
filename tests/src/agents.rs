//! The real agents, with a scripted model and a dummy key. They run only where loopback is the only network.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::process::Running;
use crate::world::{Machine, write};
use crate::{eventually, rig, tool};

const PROMPT: &str = "Run the scripted steps.";
const KEY: &str = "dummy-key";

/// One turn of an agent.
pub struct Turn {
    pub process: Running,
    _model: Running,
    results: PathBuf,
    steps: usize,
}

pub fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// How an agent is started.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// With no terminal, and with its own checks off. Claude Code's are left to the options.
    Permissive,
    /// With no terminal, in its default mode unless the options name another.
    Headless,
    /// The same on a terminal, where it stays after its turn.
    Terminal,
}

/// Its arguments and variables, for the model at `url`.
fn start_of(agent: &str, url: &str, manner: Manner) -> (Vec<String>, Vec<(&'static str, String)>) {
    let v1 = &format!("{url}/v1");
    let provider = format!("model_providers.mock={{name='mock',base_url='{v1}',env_key='OPENAI_API_KEY'}}");
    let mock = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": v1, "apiKey": KEY }, "models": { "mock": {} } });
    let mut config = json!({ "model": "mock/mock", "provider": { "mock": mock } });
    if manner == Manner::Permissive {
        config["permission"] = "allow".into();
    }
    let config = &config.to_string();
    // What goes before the prompt with no terminal and with one, what follows it, and what switches its checks off.
    let (headless, terminal, always, permissive, mut variables): (_, _, &[&str], _, Vec<(_, &str)>) = match agent {
        // As root, Claude Code accepts bypassPermissions only with IS_SANDBOX.
        "claude" => (
            "-p",
            "",
            &[],
            "",
            vec![
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_API_KEY", KEY),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("IS_SANDBOX", "1"),
            ],
        ),
        "codex" => (
            "exec --skip-git-repo-check",
            "",
            &["-c", "model_provider=mock", "-c", &provider],
            "--dangerously-bypass-approvals-and-sandbox",
            vec![("OPENAI_API_KEY", KEY)],
        ),
        "gemini" => (
            "-p",
            "-i",
            &[],
            "--yolo",
            vec![
                ("GOOGLE_GEMINI_BASE_URL", url),
                ("GEMINI_API_KEY", KEY),
                ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
                ("GEMINI_MODEL", "gemini-2.5-pro"),
            ],
        ),
        "qwen" => (
            "-p",
            "-i",
            &["--auth-type", "openai"],
            "--yolo",
            vec![
                ("OPENAI_BASE_URL", v1),
                ("OPENAI_API_KEY", KEY),
                ("OPENAI_MODEL", "mock"),
                ("QWEN_CODE_LEGACY_MCP_BLOCKING", "1"),
            ],
        ),
        "hermes" => (
            "chat -q",
            "chat -q",
            &["--provider", "custom", "-m", "mock"],
            "--yolo",
            vec![
                ("CUSTOM_BASE_URL", v1),
                ("OPENAI_BASE_URL", v1),
                ("OPENAI_API_KEY", KEY),
                ("HERMES_INFERENCE_PROVIDER", "custom"),
            ],
        ),
        "copilot" => (
            "-p",
            "-i",
            &["--no-auto-update"],
            "--allow-all",
            vec![
                ("COPILOT_PROVIDER_BASE_URL", v1),
                ("COPILOT_PROVIDER_API_KEY", KEY),
                ("COPILOT_MODEL", "mock"),
                ("COPILOT_OFFLINE", "true"),
            ],
        ),
        "opencode" => (
            "run",
            "--prompt",
            &[],
            "",
            vec![
                ("OPENCODE_CONFIG_CONTENT", config),
                ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
                ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
                ("npm_config_offline", "true"),
            ],
        ),
        other => panic!("the rig cannot run {other}"),
    };
    let is_permissive = manner == Manner::Permissive;
    variables.extend((is_permissive && agent == "copilot").then_some(("COPILOT_ALLOW_ALL", "true")));
    let before = if manner == Manner::Terminal { terminal } else { headless };
    let words = before.split_whitespace().chain([PROMPT]).chain(always.iter().copied());
    let words = words.chain(permissive.split_whitespace().filter(|_| is_permissive));
    (words.map(str::to_owned).collect(), variables.into_iter().map(|(name, value)| (name, value.to_owned())).collect())
}

impl Machine {
    /// What `agent` sends its hook before a tool runs.
    pub fn event(&self, agent: &str, tool: &str, input: Value) -> Value {
        let event = match agent {
            "copilot" => {
                return json!({ "sessionId": "s1", "cwd": self.project, "toolName": tool, "toolArgs": input.to_string() });
            }
            "cursor" => "preToolUse",
            "gemini" => "BeforeTool",
            "hermes" => "pre_tool_call",
            "opencode" => "tool.execute.before",
            _ => "PreToolUse",
        };
        let session = if agent == "cursor" { "conversation_id" } else { "session_id" };
        json!({ "hook_event_name": event, session: "s1", "cwd": self.project, "tool_name": tool, "tool_input": input })
    }

    pub fn shell_event(&self, agent: &str, input: Value) -> Value {
        let tool = match agent {
            "claude" | "codex" => "Bash",
            "gemini" | "qwen" => "run_shell_command",
            "hermes" => "terminal",
            "cursor" => "Shell",
            _ => "bash",
        };
        self.event(agent, tool, input)
    }

    /// The file in which the person keeps `agent`'s servers, with these, each of which records its calls.
    pub fn give_servers(&self, agent: &str, names: &[&str]) -> PathBuf {
        let args = json!([rig("mock-mcp.mjs"), self.path("mcp-calls")]);
        let server = match agent {
            "opencode" => json!({ "type": "local", "command": ["node", args[0], args[1]] }),
            _ => json!({ "command": "node", "args": args }),
        };
        let servers = Value::from_iter(names.iter().map(|name| (*name, server.clone())));
        let each = |entry: &dyn Fn(&str) -> String| names.iter().map(|name| entry(name)).collect::<String>();
        let usual = json!({ "mcpServers": servers }).to_string();
        let (file, text) = match agent {
            "claude" => (".claude.json", usual),
            "codex" => (
                ".codex/config.toml",
                each(&|name| format!("[mcp_servers.{name:?}]\ncommand = \"node\"\nargs = {args}\n")),
            ),
            "gemini" => {
                let security = json!({ "auth": { "selectedType": "gemini-api-key" } });
                (".gemini/settings.json", json!({ "security": security, "mcpServers": servers }).to_string())
            }
            "qwen" => (".qwen/settings.json", usual),
            "hermes" => (
                ".hermes/config.yaml",
                format!("mcp_servers:\n{}", each(&|name| format!("  {name}:\n    command: node\n    args: {args}\n"))),
            ),
            "cursor" => (".cursor/mcp.json", usual),
            "copilot" => (".copilot/mcp-config.json", usual),
            _ => (".config/opencode/opencode.json", json!({ "mcp": servers }).to_string()),
        };
        write(&self.user_folder().join(file), text);
        self.user_folder().join(file)
    }

    /// The calls that its MCP servers have received.
    pub fn mcp_calls(&self) -> Vec<Value> {
        json_lines(&self.path("mcp-calls"))
    }

    /// `steps` are those of `rig/model/steps.mjs`.
    pub fn agent(&self, agent: &str, steps: &[Value], options: &[&str]) -> Turn {
        self.agent_in(Manner::Permissive, agent, steps, options)
    }

    /// `command` on a terminal of its own, which stays open.
    pub fn on_a_terminal(&self, words: &[&str]) -> std::process::Command {
        let mut command = self.program("script");
        let line = format!("stty cols 140 rows 50; exec {}", shlex::try_join(words.iter().copied()).unwrap());
        command.args(["-qefc", &line, "/dev/null"]).envs([("TERM", "xterm-256color"), ("SHELL", "/bin/sh")]);
        command
    }

    pub fn agent_in(&self, manner: Manner, agent: &str, steps: &[Value], options: &[&str]) -> Turn {
        let devices = fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(devices.lines().count(), 3, "an agent runs only in an isolated test");
        let (script, results) = (self.path("script.json"), self.path("results.jsonl"));
        write(&script, json!(steps).to_string());
        write(&results, "");
        let model = Running::start(self.program("node").arg(rig("mock-model.mjs")).args([
            &script,
            &results,
            &self.path("requests.jsonl"),
        ]));
        let port = eventually("the scripted model", || model.line_from(0));

        let programs = if agent == "hermes" { "bin" } else { "node_modules/.bin" };
        let program = tool(&format!("{agent}/{programs}/{agent}"));
        let (words, variables) = start_of(agent, &format!("http://127.0.0.1:{}", port.trim()), manner);
        // An ordinary user has capabilities in an isolated test, with which an agent's own sandbox does not start.
        let start = ["--ambient-caps=-all", "--inh-caps=-all", program.to_str().unwrap()];
        let words =
            Vec::from_iter(start.into_iter().chain(words.iter().map(String::as_str)).chain(options.iter().copied()));
        let mut command = match manner {
            Manner::Terminal => self.on_a_terminal(&[&["setpriv"], &words[..]].concat()),
            _ => self.program("setpriv"),
        };
        command.args(words.iter().filter(|_| manner != Manner::Terminal));
        if agent == "codex" {
            // In a home below the temporary folder it makes no helper programs, which an older bubblewrap needs.
            fs::create_dir_all(self.path("temporary")).unwrap();
            command.env("TMPDIR", self.path("temporary"));
        }
        command.envs(variables).envs(self.variables.clone()).env_remove("COUNTERSIGN_HOME");
        let process =
            if manner == Manner::Terminal { Running::start(&mut command) } else { Running::fed(&mut command, "") };
        Turn { process, _model: model, results, steps: steps.len() }
    }
}

impl Turn {
    /// Whether the model has been told of every step, or the agent has given up.
    pub fn is_over(&mut self) -> bool {
        fs::read_to_string(&self.results).unwrap().matches('\n').count() >= self.steps || !self.process.is_running()
    }

    pub fn told_so_far(&self) -> Vec<Value> {
        json_lines(&self.results)
    }

    /// Waits until the model has been told of this many steps.
    #[track_caller]
    pub fn reaches(&self, steps: usize) {
        let lines = || fs::read_to_string(&self.results).unwrap().matches('\n').count();
        eventually("the model to be told", || (lines() >= steps).then_some(()));
    }

    /// Waits for the end of the turn, and returns what the model was told for each step.
    #[track_caller]
    pub fn told(self) -> Vec<String> {
        let ended = self.process.end();
        let told: Vec<_> = json_lines(&self.results).iter().map(|text| text.as_str().unwrap().to_owned()).collect();
        assert_eq!(told.len(), self.steps, "{told:?} {ended:?}");
        told
    }
}
