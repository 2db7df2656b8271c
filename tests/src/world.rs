//! Throw-away machines: each has its own user folder, Countersign home and project.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Ended, Running};
use crate::{binary, eventually, tool};

/// What a program needs in order to join the test's desktop, if there is one.
const DESKTOP_VARIABLES: [&str; 5] =
    ["DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "GDK_BACKEND", "GSETTINGS_BACKEND"];

#[derive(Clone)]
pub struct Machine {
    root: Arc<TempDir>,
    pub home: PathBuf,
    pub project: PathBuf,
    pub token: Option<String>,
    /// Further variables, for every program that it runs.
    pub variables: Vec<(&'static str, String)>,
}

impl Default for Machine {
    fn default() -> Self {
        let root = Arc::new(tempfile::Builder::new().prefix("cs-test-").tempdir().unwrap());
        let machine = Self {
            home: root.path().join("state"),
            project: root.path().join("shop"),
            token: None,
            variables: Vec::new(),
            root,
        };
        fs::create_dir(machine.user_folder()).unwrap();
        write(&machine.project.join(".git/HEAD"), "ref: refs/heads/main\n");
        write(&machine.project.join(".git/config"), "[remote \"origin\"]\n\turl = git@example.com:acme/shop.git\n");
        machine
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Changes a file of JSON, which need not exist yet.
pub fn edit_json(path: &Path, edit: impl FnOnce(&mut Value)) {
    let mut content = fs::read(path).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap());
    edit(&mut content);
    write(path, content.to_string());
}

/// A rule file, from each rule's effect, key and subject.
pub fn rule_file(rules: &[(&str, &str, &str)]) -> String {
    rules
        .iter()
        .map(|(effect, key, subject)| format!("[[rule]]\neffect = \"{effect}\"\n{key} = '{subject}'\n"))
        .collect()
}

/// Every file below `folder`.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() && !path.is_symlink() { files_in(&path) } else { vec![path] })
        .filter(|path| path.is_file())
        .collect()
}

/// As a backup or an image has it: the files, but not the sockets.
pub fn copy_folder(from: &Path, to: &Path) {
    for file in files_in(from) {
        // A link that is running may have removed it since.
        if let Ok(content) = fs::read(&file) {
            write(&to.join(file.strip_prefix(from).unwrap()), content);
        }
    }
}

/// Whether any file below `folder` has `text` in it.
pub fn holds(folder: &Path, text: &str) -> bool {
    files_in(folder).iter().any(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text))
}

impl Machine {
    /// A brand-new sandbox, with a fresh clone of the same repository.
    pub fn sandbox(token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..Self::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn user_folder(&self) -> PathBuf {
        self.path("user")
    }

    /// A command with nothing of the real machine's environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.project).env("HOME", self.user_folder()).env("LANG", "C.UTF-8");
        command.env("PATH", format!("{}:{}", tool("node/bin").display(), std::env::var("PATH").unwrap()));
        command.env("COUNTERSIGN_HOME", &self.home);
        // Without this, the keyring would look for the real user's session bus.
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", self.path("no-bus").display()));
        command.envs(self.token.iter().map(|token| ("COUNTERSIGN_TOKEN", token)));
        command.envs(self.variables.iter().cloned());
        if std::env::var_os("DESKTOP_SESSION_DIR").is_some() && self.token.is_none() {
            command.envs(DESKTOP_VARIABLES.map(|name| (name, std::env::var_os(name).unwrap())));
        }
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary("countersign"));
        command.args(args);
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Ended {
        self.start(args).end()
    }

    pub fn ask(&self, call: &[&str]) -> Running {
        self.start(&[&["ask"], call].concat())
    }

    pub fn ask_shell(&self, command: &str) -> Running {
        self.ask(&["--shell", command])
    }

    pub fn ask_tool(&self, server: &str, tool: &str) -> Running {
        self.ask(&["--server", server, "--tool", tool])
    }

    /// What Claude Code sends before a tool runs.
    pub fn payload(&self, tool: &str, input: Value) -> Value {
        json!({
            "hook_event_name": "PreToolUse", "session_id": "s1", "cwd": self.project, "tool_use_id": "t7",
            "permission_mode": "bypassPermissions", "tool_name": tool, "tool_input": input,
        })
    }

    pub fn hook(&self, payload: &Value) -> Running {
        Running::fed(&mut self.command(&["hook", "claude"]), payload.to_string())
    }

    #[track_caller]
    pub fn rules(&self) -> Vec<Value> {
        self.run(&["rules", "list", "--json"]).exits(0).json_lines()
    }

    /// The first word of `rules check`, with `options` such as a file of rules.
    #[track_caller]
    pub fn verdict(&self, options: &[&str], call: &[&str]) -> String {
        let out = self.run(&[&["rules", "check"], options, call].concat()).exits(0).out;
        out.split_whitespace().next().unwrap().to_owned()
    }

    /// Checks a table of verdicts under the rules in `toml`, and reports every row that differs.
    #[track_caller]
    pub fn assert_verdicts(&self, toml: &str, options: &[&str], flag: &str, table: &[(&str, &str)]) {
        let file = self.path("rules.toml");
        write(&file, toml);
        let options = [&["--rules", file.to_str().unwrap()], options].concat();
        let judged = table.iter().map(|(expected, call)| (*expected, self.verdict(&options, &[flag, call]), call));
        let wrong: Vec<_> = judged.filter(|(expected, got, _)| expected != got).collect();
        assert!(wrong.is_empty(), "(expected, got, call): {wrong:#?}");
    }

    /// The calls in history, once `is_complete` holds of them.
    #[track_caller]
    pub fn history(&self, is_complete: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually("history", || {
            let mut entries = self.run(&["history", "--json"]).exits(0).json_lines();
            entries.retain(|entry| entry["kind"] != "admin");
            is_complete(&entries).then_some(entries)
        })
    }

    fn is_link(&self, process: &Path) -> bool {
        let wanted = format!("link\0--detached\0--home\0{}\0", self.home.display());
        fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.ends_with(&wanted))
    }

    /// Of the link that this machine's gates started.
    pub fn link_id(&self) -> u32 {
        let link =
            eventually("the link", || fs::read_dir("/proc").unwrap().flatten().find(|one| self.is_link(&one.path())));
        link.file_name().to_str().unwrap().parse().unwrap()
    }

    pub fn kill_link(&self) {
        let id = self.link_id();
        let pid = rustix::process::Pid::from_raw(id.cast_signed()).unwrap();
        // Of several links that were started at once, all but one end by themselves.
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
        eventually("the link to end", || (!self.is_link(format!("/proc/{id}").as_ref())).then_some(()));
    }
}

/// `countersign relay`, on a machine of its own.
pub struct Relay {
    pub machine: Machine,
    pub url: String,
    pub options: Vec<String>,
    process: Option<Running>,
}

impl Relay {
    pub fn start() -> Self {
        Self::start_on(Machine::default(), None)
    }

    pub fn with(options: &[&str]) -> Self {
        Self::launch(Machine::default(), None, options)
    }

    pub fn start_on(machine: Machine, secret: Option<&str>) -> Self {
        Self::launch(machine, secret, &[])
    }

    fn launch(machine: Machine, secret: Option<&str>, options: &[&str]) -> Self {
        // Below the range that the kernel hands out, so that no other test's connection takes it during a restart.
        eventually("a free port", || {
            let mut relay = Self {
                machine: machine.clone(),
                url: format!("ws://127.0.0.1:{}", rand::random_range(10_000..30_000)),
                options: options.iter().map(|option| option.to_string()).collect(),
                process: None,
            };
            relay.listen(secret).then_some(relay)
        })
    }

    fn listen(&mut self, secret: Option<&str>) -> bool {
        let mut command = self.machine.command(&["relay", "--listen", self.url.trim_start_matches("ws://")]);
        command.args(&self.options);
        let mut process = Running::start(command.envs(secret.map(|secret| ("COUNTERSIGN_RELAY_SECRET", secret))));
        let is_up = eventually("the relay", || match process.line_from(0) {
            Some(_) => Some(true),
            None => (!process.is_running()).then_some(false),
        });
        self.process = Some(process);
        is_up
    }

    pub fn process(&mut self) -> &mut Running {
        self.process.as_mut().unwrap()
    }

    /// The status and the body.
    pub fn get(&self, route: &str, headers: &[(&str, &str)]) -> (u16, String) {
        let response =
            crate::http::request("GET", &format!("{}{route}", self.url.replace("ws:", "http:")), headers, "");
        (response.status, std::io::read_to_string(response.body).unwrap())
    }

    pub fn metric(&self, name: &str) -> u64 {
        let (metrics, start) = (self.get("/metrics", &[]).1, format!("countersign_{name} "));
        metrics.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).expect(&metrics)
    }

    pub fn stop(&mut self, signal: rustix::process::Signal) -> Ended {
        self.process().signal(signal);
        self.ended()
    }

    pub fn ended(&mut self) -> Ended {
        self.process.take().unwrap().end()
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        assert!(self.listen(None), "{}", self.process.as_ref().unwrap().err());
    }
}
