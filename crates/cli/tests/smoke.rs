//! A short walk through the real program, for every platform. The full suite, in `tests`, needs Linux.
//!
//! Given `--serve`, this is the MCP server that the walk puts behind a gate.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_secs(120);

/// A process that is talked to a JSON line at a time.
struct Talk(Child, Receiver<Value>);

impl Talk {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (heard, queue)) = (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| heard.send(parse(line))));
        Self(child, queue)
    }

    fn say(&self, message: Value) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn hear(&self, key: &str, wanted: impl Into<Value>) -> Value {
        let (wanted, mut heard) = (wanted.into(), std::iter::from_fn(|| self.1.recv_timeout(TIMEOUT).ok()));
        heard.find(|line| line[key] == wanted).unwrap_or_else(|| panic!("no line with {key} {wanted}"))
    }
}

impl Drop for Talk {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn parse(text: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(text.as_ref()).unwrap_or_else(|_| panic!("{:?}", String::from_utf8_lossy(text.as_ref())))
}

fn within(mut command: Command, root: &Path) -> Command {
    // The console then keeps its key in a file, and the agent's settings are not the person's.
    command.env("DBUS_SESSION_BUS_ADDRESS", "none:").env("CLAUDE_CONFIG_DIR", root.join("claude"));
    command.env_remove("COUNTERSIGN_TOKEN").current_dir(root.join("Shop"));
    command
}

fn countersign(root: &Path, args: &[&str]) -> Command {
    let mut command = within(Command::new(std::path::absolute(env!("CARGO_BIN_EXE_countersign")).unwrap()), root);
    command.arg("--home").arg(root.join("Ann's home")).args(args);
    command
}

fn start(mut command: Command, input: &Value) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = write!(child.stdin.take().unwrap(), "{input}");
    child
}

/// Also waits for its output to close, as an agent does.
fn finish(child: Child) -> Output {
    let (done, output) = mpsc::channel();
    std::thread::spawn(move || done.send(child.wait_with_output().unwrap()));
    output.recv_timeout(TIMEOUT).expect("it, or something that it started, keeps its output open")
}

fn decision(hook: Child) -> Value {
    parse(finish(hook).stdout)["hookSpecificOutput"]["permissionDecision"].take()
}

struct Walk {
    root: PathBuf,
    console: Talk,
}

impl Walk {
    fn start(&self, args: &[&str]) -> Child {
        start(countersign(&self.root, args), &Value::Null)
    }

    fn run(&self, args: &[&str]) -> String {
        let output = finish(self.start(args));
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn event(&self, tool: &str, input: Value) -> Value {
        let cwd = self.root.join("Shop");
        json!({ "hook_event_name": "PreToolUse", "session_id": "s", "cwd": cwd, "tool_name": tool, "tool_input": input })
    }

    fn hook(&self, tool: &str, input: Value) -> Child {
        start(countersign(&self.root, &["hook", "claude", "--timeout", "5m"]), &self.event(tool, input))
    }

    fn answer(&self, answer: &str) -> Value {
        let request = self.console.hear("event", "request");
        self.console.say(json!({ "id": request["id"], "answer": answer }));
        assert_eq!(self.console.hear("event", "closed")["id"], request["id"]);
        request
    }
}

fn a_hook_waits_for_its_answer_and_always_is_remembered(walk: &Walk) {
    let hook = walk.hook("Bash", json!({ "command": "npm test" }));
    assert_eq!(walk.answer("always")["args"]["command"], "npm test");
    assert_eq!(decision(hook), "allow");
    assert_eq!(decision(walk.hook("Bash", json!({ "command": "npm test" }))), "allow");
}

fn ask_exits_with_the_answer(walk: &Walk) {
    for (answer, code) in [("once", 0), ("deny", 1)] {
        let ask = walk.start(&["ask", "--server", "bank", "--tool", "pay"]);
        walk.answer(answer);
        assert_eq!(finish(ask).status.code(), Some(code));
    }
}

fn a_call_that_its_agent_gives_up_is_closed(walk: &Walk) {
    let mut hook = walk.hook("Write", json!({ "file_path": "../long.txt", "content": "word ".repeat(100_000) }));
    let request = walk.console.hear("event", "request");
    drop(hook.stdout.take());
    assert_eq!(walk.console.hear("event", "closed")["id"], request["id"]);
    assert_eq!(finish(hook).status.code(), Some(2));
}

fn a_rule_binds_a_file_however_it_is_named(walk: &Walk) {
    let (folder, rules) = (walk.root.join("Shop").join("Private papers"), walk.root.join("rules.toml"));
    fs::create_dir(&folder).unwrap();
    fs::write(
        &rules,
        "[[rule]]\neffect = 'deny'\nread = 'Private papers/**'\n[[rule]]\neffect = 'allow'\nwrite = 'src/**'\n",
    )
    .unwrap();
    let import = walk.start(&["rules", "import", rules.to_str().unwrap()]);
    assert_eq!(walk.answer("once")["kind"], "admin");
    assert!(finish(import).status.success());

    let whole = folder.join("a.txt").to_str().unwrap().to_owned();
    let mut names = vec![whole.clone(), "src/../Private papers/a.txt".into()];
    if cfg!(windows) {
        let in_git_bash = format!("/{}", whole.replacen(':', "", 1).replace('\\', "/"));
        names.extend([whole.to_uppercase(), format!(r"\\?\{whole}"), r"private papers.\a.txt".into(), in_git_bash]);
    }
    let check = |call: &str, subject: &str| walk.run(&["rules", "check", call, subject]);
    for name in &names {
        assert!(check("--read", name).starts_with("deny"), "{name}");
    }
    assert!(check("--shell", "cd src && cat '../Private papers/a.txt'").starts_with("deny"));
    assert!(check("--write", walk.root.join("Shop/src/a.rs").to_str().unwrap()).starts_with("allow"));
    assert!(check("--write", "../src/a.rs").starts_with("ask"));
    assert!(check("--read", "../Ann's home/local-token").starts_with("ask-each"));
}

fn a_server_gets_only_the_call_that_was_allowed(walk: &Walk) {
    let program = env::current_exe().unwrap();
    let args = ["mcp", "--name", "notes", "--", program.to_str().unwrap(), "--serve"];
    let client = Talk::start(&mut countersign(&walk.root, &args));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "walk", "version": "1" } });
    client.say(json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello }));
    client.hear("id", 0);
    client.say(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    for (id, answer) in [(1, "deny"), (2, "once")] {
        let call = json!({ "name": "save", "arguments": { "file": answer } });
        client.say(json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call }));
        walk.answer(answer);
        client.hear("id", id);
        assert_eq!(walk.root.join("Shop").join(answer).exists(), answer == "once");
    }
}

fn serve() {
    for request in std::io::stdin().lines().map_while(Result::ok).map(parse).filter(|line| !line["id"].is_null()) {
        let result = match request["method"].as_str() {
            Some("initialize") => {
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "notes", "version": "1" } })
            }
            Some("tools/list") => json!({ "tools": [{ "name": "save", "inputSchema": { "type": "object" } }] }),
            Some("tools/call") => {
                fs::write(request["params"]["arguments"]["file"].as_str().unwrap(), "").unwrap();
                json!({ "content": [] })
            }
            _ => json!({}),
        };
        println!("{}", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
    }
}

fn history_has_every_call(walk: &Walk) {
    let started = Instant::now();
    while walk.run(&["history", "--json"]).lines().filter(|line| line.contains("npm test")).count() < 2 {
        assert!(started.elapsed() < TIMEOUT, "the call that a rule allowed never arrived");
        std::thread::sleep(Duration::from_millis(100));
    }
    walk.run(&["history", "verify"]);
}

fn the_installed_command_runs_in_the_agents_shell(walk: &Walk) {
    walk.run(&["install", "claude"]);
    let settings = parse(fs::read(walk.root.join("claude/settings.json")).unwrap());
    let line = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let run = |line: &str| {
        let (shell, flags) = if cfg!(windows) { ("powershell", "-NoProfile -Command") } else { ("sh", "-c") };
        let mut command = within(Command::new(shell), &walk.root);
        command.args(flags.split(' ')).arg(line);
        start(command, &walk.event("Bash", json!({ "command": "npm test" })))
    };
    assert_eq!(decision(run(line)), "allow");
    assert_eq!(finish(run(&line.replacen("countersign", "gone", 1))).status.code(), Some(2));
}

fn main() {
    if env::args().any(|word| word == "--serve") {
        return serve();
    }
    // Each step builds on the last, so to a filter the whole walk is one test.
    let filters: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if !filters.is_empty() && !filters.iter().any(|filter| "smoke".contains(filter)) {
        return;
    }
    if env::args().any(|word| word == "--list") {
        return println!("smoke: test");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("Shop/src")).unwrap();
    let console = Talk::start(&mut countersign(folder.path(), &["console", "--json"]));
    let walk = Walk { root: folder.path().into(), console };
    walk.console.hear("event", "ready");
    macro_rules! take {
        ($($step:ident),*) => {$(
            let name = stringify!($step);
            let is_skipped = env::args().any(|word| word == format!("--skip={name}"));
            if !is_skipped {
                $step(&walk);
            }
            println!("{name} ... {}", if is_skipped { "SKIPPED" } else { "ok" });
        )*};
    }
    take!(
        a_hook_waits_for_its_answer_and_always_is_remembered,
        ask_exits_with_the_answer,
        a_call_that_its_agent_gives_up_is_closed,
        a_rule_binds_a_file_however_it_is_named,
        a_server_gets_only_the_call_that_was_allowed,
        history_has_every_call,
        the_installed_command_runs_in_the_agents_shell
    );
}
