//! `install` in each agent's own files, and in the administrator's and the repository's.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, files_in, write};
use countersign_tests::{assert_has, binary};
use serde_json::{Value, json};

const JSONC: &str = r#"{
  // mine
  "theme": "dark",
  "mcpServers": {
    "db": { "command": "db-server", "args": ["--ro"], "timeout": 5000 }, // local
    "web": { "httpUrl": "https://web.example/mcp", "headers": { "Authorization": "Bearer FAKE-key" } },
  },
}
"#;

const TOML: &str = r#"# mine
theme = "dark"

[mcp_servers.db]
command = "db-server" # local
args = ["--ro"]

[mcp_servers.web]
url = "https://web.example/mcp"
bearer_token_env_var = "WEB_KEY"
http_headers = { X-Key = "FAKE-key" }
"#;

const YAML: &str = "# mine
theme: dark
hooks:
  pre_tool_call:
    - command: lint
mcp_servers:
  db:
    command: db-server # local
    args:
      - --ro
  web:
    url: https://web.example/mcp
    headers: {X-Key: FAKE-key}
";

const OPENCODE: &str = r#"{
  // mine
  "theme": "dark",
  "mcp": {
    "db": { "type": "local", "command": ["db-server", "--ro"] }, // local
    "web": { "type": "remote", "url": "https://web.example/mcp", "headers": { "X-Key": "FAKE-key" } }
  }
}
"#;

const FILES: [(&str, &str, &str); 4] = [
    ("gemini", ".gemini/settings.json", JSONC),
    ("codex", ".codex/config.toml", TOML),
    ("hermes", ".hermes/config.yaml", YAML),
    ("opencode", ".config/opencode/opencode.jsonc", OPENCODE),
];

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files_in(folder).into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

fn entries(machine: &Machine) -> Vec<Value> {
    machine
        .run(&["servers", "list", "--json"])
        .exits(0)
        .json_lines()
        .iter()
        .map(|server| server["digest"].clone())
        .collect()
}

fn doctor(machine: &Machine, agent: &str) -> Value {
    let mut doctor = machine.command(&["doctor", "--json"]);
    Running::start(doctor.env("GEMINI_CLI_TRUST_WORKSPACE", "true"))
        .end()
        .json_lines()
        .into_iter()
        .find(|line| line["agent"] == agent)
        .unwrap()
}

#[test]
fn comments_line_ends_and_marks_survive_and_uninstall_restores_every_byte() {
    for (agent, file, text) in FILES {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let laptop = Machine::default();
            let path = laptop.user_folder().join(file);
            write(&path, &text);
            let before = contents(&laptop.user_folder());
            laptop.run(&["install", agent, "--dry-run"]).exits(0).says("put the gate before the server “web”");
            assert_eq!(contents(&laptop.user_folder()), before);

            laptop.run(&["install", agent]).exits(0);
            let installed = fs::read_to_string(&path).unwrap();
            ["mine", "local", "--url", "COUNTERSIGN_HEADER_1"].iter().for_each(|kept| assert_has(&installed, kept));
            assert_eq!(installed.chars().next(), text.chars().next());
            assert_eq!(
                installed.matches("\r\n").count(),
                if text.contains('\r') { installed.matches('\n').count() } else { 0 }
            );
            let status = doctor(&laptop, agent);
            assert!(status["gated"] == true && !status["gaps"].to_string().contains("your server"), "{status}");
            laptop.run(&["install", agent]).exits(0).says("already");
            laptop.run(&["uninstall", agent]).exits(0);
            assert_eq!(contents(&laptop.user_folder()), before, "{agent}");
        }
    }
}

#[test]
fn a_key_in_a_url_is_on_no_command_line_and_a_servers_folder_is_not_the_gates() {
    let (laptop, url) = (Machine::default(), "https://web.example/mcp?key=FAKE");
    let path = laptop.user_folder().join(".gemini/settings.json");
    let servers = json!({ "db": { "command": "db-server", "args": [], "cwd": "/srv/db" }, "web": { "url": url } });
    write(&path, json!({ "mcpServers": servers }).to_string());
    let now = || serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap()["mcpServers"].take();
    laptop.run(&["install", "gemini"]).exits(0);
    let (db, web) = (&now()["db"], &now()["web"]);
    assert!(db["cwd"].is_null() && db["args"].to_string().contains(r#""--directory","/srv/db""#), "{db}");
    assert!(!web["args"].to_string().contains("FAKE") && web["env"]["COUNTERSIGN_SERVER_URL"] == url, "{web}");
    fs::remove_dir_all(&laptop.home).unwrap();
    laptop.run(&["uninstall", "gemini"]).exits(0);
    assert_eq!((&now()["db"], &now()["web"]["url"], &now()["web"]["env"]), (&servers["db"], &url.into(), &Value::Null));
}

#[test]
fn after_other_edits_uninstall_still_gives_each_server_back() {
    for (agent, file, text) in FILES {
        for has_lost_its_home in [false, true] {
            let laptop = Machine::default();
            let path = laptop.user_folder().join(file);
            write(&path, text);
            let before = entries(&laptop);
            laptop.run(&["install", agent]).exits(0);
            write(&path, fs::read_to_string(&path).unwrap().replace("dark", "light"));
            if has_lost_its_home {
                fs::remove_dir_all(&laptop.home).unwrap();
            }
            laptop.run(&["uninstall", agent]).exits(0);
            let (restored, after) = (fs::read_to_string(&path).unwrap(), entries(&laptop));
            ["light", "mine", "FAKE-key", "https://web.example/mcp"]
                .iter()
                .for_each(|kept| assert_has(&restored, kept));
            assert!(!restored.to_lowercase().contains("countersign"), "{restored}");
            // Without the record of what was there, a URL's keys may be spelt another way.
            assert_eq!(
                after[..2 - usize::from(has_lost_its_home)],
                before[..2 - usize::from(has_lost_its_home)],
                "{restored}"
            );
        }
    }
}

#[test]
fn with_no_names_it_gates_the_agents_that_are_here_and_one_fault_stops_no_other() {
    let laptop = Machine::default();
    let install = || Running::start(laptop.command(&["install"]).env("PATH", laptop.path("bin"))).end();
    install().exits(1).says("no agent was found");
    write(&laptop.path("bin/cursor"), "");
    write(&laptop.user_folder().join(".codex/hooks.json"), "{\n\"hooks\": ");
    write(&laptop.user_folder().join(".qwen/settings.json"), "{}");
    install().exits(1).says("hooks.json was left as it is").says("line 2");
    for (agent, is_gated) in [("cursor", true), ("qwen", true), ("codex", false), ("claude", false)] {
        assert_eq!(doctor(&laptop, agent)["gated"], is_gated, "{agent}");
    }
}

#[test]
fn in_the_home_folder_doctor_does_not_take_the_persons_hook_for_a_repositorys() {
    let mut laptop = Machine::default();
    laptop.project = laptop.user_folder();
    for (agent, ..) in FILES {
        laptop.run(&["install", agent]).exits(0);
        assert_eq!(doctor(&laptop, agent)["by"], json!(["own"]), "{agent}");
    }
}

#[test]
fn doctor_sees_a_hook_that_its_agent_would_skip() {
    let laptop = Machine::default();
    for (agent, consent, why) in
        [("codex", ".codex/config.toml", "trust"), ("hermes", ".hermes/shell-hooks-allowlist.json", "consent")]
    {
        laptop.run(&["install", agent]).exits(0);
        assert_eq!(doctor(&laptop, agent)["gated"], true);
        fs::remove_file(laptop.user_folder().join(consent)).unwrap();
        assert_has(&doctor(&laptop, agent)["reasons"].to_string(), why);
    }
    laptop.run(&["doctor"]).exits(1);
}

#[test]
fn the_administrators_files_can_be_read_by_all_and_are_removed_again() {
    let laptop = Machine::default();
    let root = laptop.path("image");
    let managed =
        |command| laptop.run(&[command, "--managed", "--root", root.to_str().unwrap(), "claude", "codex", "cursor"]);
    managed("install").exits(0);
    let file = root.join("etc/claude-code/managed-settings.json");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&file), mode(file.parent().unwrap()), mode(&root.join("etc"))], [0o644, 0o755, 0o755]);
    assert!(files_in(&laptop.user_folder()).is_empty());
    let mut in_the_image = laptop.program("unshare");
    in_the_image.args([
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-ec",
        r#"mount --bind "$0/etc" /etc; "$1" uninstall claude gemini"#,
    ]);
    let ended = Running::fed(in_the_image.arg(&root).arg(binary("countersign")), "").end().exits(0);
    assert!(ended.says("uninstall --managed").err.ends_with(" claude\n"));
    managed("uninstall").exits(0);
    assert!(files_in(&root).is_empty());
}

#[test]
fn the_repositorys_hook_gates_a_sandbox_defers_to_the_persons_and_spares_a_teammate() {
    let mut person = Console::start();
    let (laptop, teammate) = (person.machine.clone(), Machine::default());
    laptop.run(&["install", "claude", "--project"]).exits(0);
    let file = fs::read_to_string(laptop.project.join(".claude/settings.json")).unwrap();
    assert!(!file.contains("/tmp") && !file.contains("target"), "{file}");
    let entry = serde_json::from_str::<Value>(&file).unwrap()["hooks"]["PreToolUse"][0]["hooks"][0]["command"].clone();
    let hook = |machine: &Machine, has_program: bool| {
        let programs = if has_program { binary("countersign").parent().unwrap().to_owned() } else { PathBuf::new() };
        let mut command = machine.program("/bin/sh");
        command.args(["-c", entry.as_str().unwrap()]).env("PATH", format!("/usr/bin:/bin:{}", programs.display()));
        Running::fed(&mut command, machine.payload("Bash", json!({ "command": "make" })).to_string())
    };
    for has_program in [false, true] {
        assert_eq!(hook(&teammate, has_program).end().exits(0).out, "");
    }
    assert!(!teammate.home.exists());
    let sandbox = Machine::sandbox(&person.invite(&[]));
    hook(&sandbox, false).end().exits(2).says("missing");
    person.answers("deny", hook(&sandbox, true)).decides("deny");
    person.answers("deny", hook(&laptop, true)).decides("deny");
    laptop.run(&["install", "claude"]).exits(0);
    assert_eq!(person.is_not_asked(hook(&laptop, true)).exits(0).out, "");
}

#[test]
fn the_set_up_for_each_sandbox_has_a_token_that_works_and_its_requests_link_to_the_task() {
    let relay = Relay::start();
    let (mut person, _) = Console::behind(&relay);
    for host in ["claude-web", "codex-cloud", "copilot", "codespaces", "e2b", "github-actions", "container"] {
        let set_up = person.invite(&["--for", host, "--download", "https://files.example/countersign"]);
        ["countersign install", "sha256sum -c", "127.0.0.1\n   files.example"]
            .iter()
            .for_each(|part| assert_has(&set_up, part));
        let token = set_up.split_whitespace().find_map(|word| word.strip_prefix("COUNTERSIGN_TOKEN=")).unwrap();
        let sandbox = Machine::sandbox(token);
        let mut ask = sandbox.command(&["ask", "--shell", "make"]);
        let (variables, link) = match host {
            "github-actions" => (
                &[("GITHUB_REPOSITORY", "acme/shop"), ("GITHUB_RUN_ID", "7")][..],
                json!("https://github.com/acme/shop/actions/runs/7"),
            ),
            "claude-web" => {
                (&[("CLAUDE_CODE_REMOTE_SESSION_ID", "cse_1")][..], json!("https://claude.ai/code/session_1"))
            }
            _ => (&[("COUNTERSIGN_TASK_URL", "file:///etc/passwd")][..], Value::Null),
        };
        let request =
            person.answers_with(json!({ "answer": "deny" }), Running::start(ask.envs(variables.iter().copied())));
        assert_eq!(request["task"], link);
    }
}

#[test]
fn nothing_takes_the_persons_hook_away_unasked_or_unnoticed() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.run(&["install", "claude", "hermes"]).exits(0);
    let own = laptop.user_folder().join(".claude/settings.json");
    let installed = fs::read_to_string(&own).unwrap();
    std::os::unix::fs::symlink(own.parent().unwrap(), laptop.project.join(".claude")).unwrap();
    laptop.run(&["install", "claude", "--project"]).exits(2).says("your own settings file");
    for agent in ["claude", "hermes"] {
        person.answers("deny", laptop.start(&["uninstall", agent, "--home", "elsewhere"])).exits(1);
    }
    assert_eq!(fs::read_to_string(&own).unwrap(), installed);

    let mut narrowed: Value = serde_json::from_str(&installed).unwrap();
    narrowed["hooks"]["PreToolUse"][0]["matcher"] = "Bash".into();
    write(&own, narrowed.to_string());
    assert_has(&doctor(&laptop, "claude")["reasons"].to_string(), "limits the hook");
}
