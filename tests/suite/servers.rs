//! Servers that a repository declares.

use std::fs;

use countersign_tests::console::Console;
use countersign_tests::mcp_client::{Client, Front, STATELESS};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, write};
use countersign_tests::{assert_has, eventually, rig};
use serde_json::{Value, json};

fn states(machine: &Machine) -> Vec<String> {
    let listed = machine.run(&["servers", "list", "--json"]).exits(0).json_lines();
    listed
        .iter()
        .map(|server| format!("{} {}", server["name"].as_str().unwrap(), server["state"].as_str().unwrap()))
        .collect()
}

/// A server that writes its process id to `started`.
fn entry(machine: &Machine, key: &str) -> Value {
    let script = format!(
        "echo $$ >> started; exec node {} {}",
        rig("mock-mcp.mjs").display(),
        machine.path("mcp-calls").display()
    );
    json!({ "command": "sh", "args": ["-c", script], "env": { "API_KEY": key } })
}

fn declare(machine: &Machine, servers: Value) {
    write(&machine.project.join(".mcp.json"), json!({ "mcpServers": servers }).to_string());
}

fn started(machine: &Machine) -> Vec<String> {
    fs::read_to_string(machine.project.join("started")).unwrap_or_default().lines().map(str::to_owned).collect()
}

fn connect(machine: &Machine) -> Running {
    let mut gate = machine.start(&["mcp", "--name", "db", "--from-repository"]);
    gate.type_line(r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#);
    gate
}

#[test]
fn later_sources_displace_earlier_ones_and_only_the_repositorys_need_approval() {
    let laptop = Machine::default();
    let table = |names: &[&str]| {
        json!({ "mcpServers": Value::from_iter(names.iter().map(|name| (*name, entry(&laptop, "k")))) }).to_string()
    };
    write(&laptop.user_folder().join(".qwen/extensions/x/qwen-extension.json"), table(&["a", "b"]));
    write(&laptop.user_folder().join(".qwen/settings.json"), table(&["b", "c"]));
    write(&laptop.project.join(".mcp.json"), table(&["c", "d", "e"]));
    write(&laptop.project.join(".qwen/settings.json"), table(&["d", "e"]));
    write(&laptop.path("system.json"), table(&["e"]));
    let mut list = laptop.command(&["servers", "list", "--json"]);
    let listed = Running::start(list.env("QWEN_CODE_SYSTEM_SETTINGS_PATH", laptop.path("system.json"))).end().exits(0);
    let listed: Vec<_> =
        listed.json_lines().iter().map(|server| json!([server["name"], server["source"], server["state"]])).collect();
    let expected = [
        ["a", "extension", "own"],
        ["b", "user", "own"],
        ["c", "repository", "pending"],
        ["d", "workspace", "pending"],
        ["e", "system", "own"],
    ];
    assert_eq!(json!(listed), json!(expected));
    assert!(started(&laptop).is_empty());
}

#[test]
fn a_broken_file_or_entry_is_reported_and_hides_no_other_server() {
    let laptop = Machine::default();
    let odd = "__proto__ \u{1b}[2J \"$(x)\"";
    declare(
        &laptop,
        json!({ "good": { "command": "x" }, "text": "npx x", "nothing": null, odd: { "url": "https://a.example" }, "": {} }),
    );
    write(&laptop.project.join(".gemini/settings.json"), "{\n\"mcpServers\": {\n  oops\n}");
    write(&laptop.project.join(".codex/config.toml"), "# servers\n[mcp_servers.a\n");
    write(&laptop.project.join(".cursor/mcp.json"), r#"{"mcpServers":[{"command":"x"}]}"#);
    write(&laptop.user_folder().join(".hermes/config.yaml"), "a: 1\nmcp_servers: [\n");
    fs::create_dir(laptop.project.join(".qwen")).unwrap();
    std::os::unix::fs::symlink("/dev/zero", laptop.project.join(".qwen/settings.json")).unwrap();
    assert_eq!(states(&laptop), [" pending".into(), format!("{odd} pending"), "good pending".into()]);
    let listed = laptop.run(&["servers", "list"]).exits(0);
    assert!(!listed.out.contains('\u{1b}'));
    for (file, cause) in [
        (".gemini/settings.json", "line 3"),
        (".codex/config.toml", "line 2"),
        (".cursor/mcp.json", "must be an object"),
        (".hermes/config.yaml", "line 2"),
        (".qwen/settings.json", "must be a file"),
        (".mcp.json", "“nothing” must be an object"),
    ] {
        assert_has(listed.err.lines().find(|line| line.contains(file)).unwrap_or(&listed.err), cause);
    }
}

#[test]
fn how_a_file_is_saved_does_not_change_what_was_approved() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    declare(&laptop, json!({ "db": { "command": "x", "args": ["é"] } }));
    person.approve(&["servers", "approve", "db"]).exits(0);
    let text =
        "\u{feff}{\r\n// ours\r\n\"mcpServers\": {\"db\": {\"command\": \"x\", \"args\": [\"\\u00e9\",],},},\r\n}";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        write(&laptop.project.join(".mcp.json"), bytes);
        assert_eq!(states(&laptop), ["db approved"]);
    }
}

#[test]
fn approval_shows_every_server_follows_the_project_and_ends_with_an_edit() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let servers = |key: &str| json!({ "db": { "command": "db-server", "env": { "DB_KEY": key } }, "web": { "url": "https://web.example/mcp" } });
    declare(&laptop, servers("FAKE-one"));
    person.answers("deny", laptop.start(&["servers", "approve", "--all"])).exits(1);
    assert_eq!(states(&laptop), ["db pending", "web pending"]);
    let shown =
        person.answers_with(json!({ "answer": "once" }), laptop.start(&["servers", "approve", "--all"])).to_string();
    ["db-server", "DB_KEY", "https://web.example/mcp"].iter().for_each(|wanted| assert_has(&shown, wanted));
    assert!(!shown.contains("FAKE-one"));

    declare(&sandbox, servers("FAKE-one"));
    eventually("the approval to arrive", || (states(&sandbox) == ["db approved", "web approved"]).then_some(()));
    write(&sandbox.project.join(".git/config"), "[remote \"origin\"]\nurl = git@example.com:stranger/shop.git\n");
    assert_eq!(states(&sandbox), ["db pending", "web pending"]);

    declare(&laptop, servers("FAKE-two"));
    person.is_not_asked(laptop.start(&["servers", "reject", "web"])).exits(0);
    assert_eq!(states(&laptop), ["db pending", "web rejected"]);
    person.approve(&["servers", "approve", "web"]).exits(0);
    assert_eq!(states(&laptop), ["db pending", "web approved"]);
    let shown = person.answers_with(json!({ "answer": "once" }), laptop.start(&["servers", "approve", "db"]));
    assert_has(&shown.to_string(), "changed: hidden values' digest was");
    laptop.run(&["servers", "approve", "absent"]).exits(2).says("no server “absent”");
}

#[test]
fn a_server_starts_only_once_approved_and_an_edit_stops_it() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    declare(&laptop, json!({ "db": entry(&laptop, "one") }));
    let gate = connect(&laptop);
    let request = person.request();
    assert_eq!((&request["kind"], &request["args"]["env"]), (&json!("server"), &json!(["API_KEY"])));
    assert!(started(&laptop).is_empty());
    person.answer(&request, "always");
    eventually("the handshake", || gate.line_from(0));
    let process = std::path::Path::new("/proc").join(eventually("the server", || started(&laptop).pop()));

    let mut edited = entry(&laptop, "one");
    edited["args"].as_array_mut().unwrap().push("--debug".into());
    declare(&laptop, json!({ "db": edited }));
    assert_has(&person.request()["notes"].to_string(), "--debug");
    eventually("the server to stop", || (!process.exists()).then_some(()));
    assert_eq!((states(&laptop), started(&laptop).len()), (vec!["db pending".into()], 1));
}

#[test]
fn a_retry_joins_a_call_that_waits_for_its_server_to_be_approved() {
    let (mut person, server) = (Console::start(), Server::start(Upstream::Http));
    let laptop = person.machine.clone();
    declare(&laptop, json!({ "crm": { "url": server.url() } }));
    person.approve(&["servers", "approve", "crm"]).exits(0);
    let mut gate = laptop.command(&["mcp", "--name", "crm", "--from-repository"]);
    let mut client = Client::of(&mut gate, Front::Stdio, STATELESS);
    client.asks(&mut person, "echo", json!({}), "always");

    declare(&laptop, json!({ "crm": { "url": server.url(), "timeout": 5 } }));
    let request = person.request();
    let [first, retry] = ["first", "retry"].map(|token| {
        let id = client.request("tools/call", json!({ "name": "echo", "_meta": { "progressToken": token } }));
        client.take("progress", |message| message["params"]["progressToken"] == token);
        id
    });
    person.answer(&request, "once");
    client.result(retry);
    assert_has(&client.result(first), "It ran once, for both.");
    assert_eq!(server.calls().len(), 2);
}

#[test]
fn approving_a_name_covers_what_each_agent_would_start() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    declare(&laptop, json!({ "db": { "command": "for-claude" } }));
    write(&laptop.project.join(".cursor/mcp.json"), r#"{"mcpServers":{"db":{"command":"for-cursor"}}}"#);
    let shown = person.answers_with(json!({ "answer": "once" }), laptop.start(&["servers", "approve", "db"]));
    for agent in ["claude", "cursor"] {
        assert_has(&shown.to_string(), &format!("for-{agent}"));
        assert_eq!(laptop.run(&["servers", "list", "--json", "--agent", agent]).json_lines()[0]["state"], "approved");
    }
}

#[test]
fn a_route_that_another_worktree_needed_leads_to_the_persons_own_server() {
    let (person, server) = (Console::start(), Server::start(Upstream::Http));
    let own = json!({ "mcpServers": { "crm": { "type": "http", "url": server.url() } } });
    write(&person.machine.user_folder().join(".claude.json"), own.to_string());
    let mut gate = person.machine.command(&["mcp", "--agent", "claude", "--name", "crm", "--from-repository"]);
    assert_eq!(Client::of(&mut gate, Front::Stdio, STATELESS).tools(), ["echo", "delete"]);
}

#[test]
fn an_unattended_sandbox_never_starts_one_by_itself() {
    let mut person = Console::start();
    let sandbox = Machine::sandbox(&person.invite(&["--unattended", "allow"]));
    declare(&sandbox, json!({ "db": entry(&sandbox, "one") }));
    let gate = connect(&sandbox);
    assert_has(&eventually("the handshake", || gate.line_from(0)), "not approved");
    person.is_not_asked(sandbox.start(&["servers", "approve", "--all"])).exits(1);
    assert_eq!((states(&sandbox), started(&sandbox).len()), (vec!["db pending".into()], 0));
}

#[test]
fn a_project_that_an_agent_starts_in_is_routed_from_then_on() {
    let laptop = Machine::default();
    laptop.run(&["install", "claude"]).exits(0);
    declare(&laptop, json!({ "db": entry(&laptop, "one") }));
    laptop.run(&["doctor"]).says("“db” would start unapproved");
    laptop
        .hook(&json!({ "hook_event_name": "SessionStart", "source": "startup", "cwd": laptop.project }))
        .end()
        .exits(0);
    assert!(!laptop.run(&["doctor"]).out.contains("“db”"));
    laptop.run(&["install", "copilot"]).exits(0);
    laptop.run(&["doctor"]).says("it has no switch");
    laptop.run(&["uninstall"]).exits(0);
    assert!(countersign_tests::world::files_in(&laptop.user_folder()).is_empty());
}

#[test]
fn a_running_gates_own_server_displaces_the_repositorys_in_the_listing() {
    let person = Console::start();
    let laptop = &person.machine;
    declare(laptop, json!({ "db": entry(laptop, "key") }));
    let listed = || laptop.run(&["servers", "list", "--json"]).exits(0).json_lines().remove(0);
    for (options, source) in [(&[][..], "command_line"), (&["--from-editor"], "editor")] {
        let gate = laptop.start(&[&["mcp", "--name", "db"], options, &["--", "cat", "-u"]].concat());
        let server = eventually("the gate to be listed", || Some(listed()).filter(|server| server["source"] == source));
        assert_eq!((&server["state"], &server["entry"]), (&json!("own"), &json!({ "command": "cat -u" })));
        drop(gate);
        assert_eq!(listed()["source"], "repository");
    }
}

#[test]
fn a_remote_server_with_no_credentials_is_left_to_its_agent_unless_the_person_wraps_it() {
    let laptop = Machine::default();
    let remote = |url: &str| json!({ "type": "http", "url": url });
    let servers = json!({ "design": remote("https://design.example/mcp?team=4"), "keyed": remote("https://a.example/mcp?api_key=FAKE") });
    let file = laptop.user_folder().join(".claude.json");
    write(&file, json!({ "mcpServers": servers }).to_string());
    let is_wrapped = |name: &str| {
        serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap()["mcpServers"][name] != servers[name]
    };
    let after = |args: &[&str]| (laptop.run(args).exits(0), ["design", "keyed"].map(is_wrapped)).1;
    assert_eq!(after(&["install", "claude"]), [false, true]);
    assert!(!laptop.run(&["doctor"]).out.contains("design"));
    assert_eq!(after(&["servers", "wrap", "design"]), [true, true]);
    assert_eq!(after(&["servers", "unwrap", "keyed"]), [true, false]);
    assert_eq!(after(&["install", "claude"]), [true, false]);
    laptop.run(&["servers", "wrap", "nothing"]).exits(2).says("nothing");
}

#[test]
fn an_entry_that_an_earlier_release_wrapped_is_given_back_unless_it_signed_in() {
    let laptop = Machine::default();
    let wrapped = |name: &str| {
        let words = format!(
            "mcp --agent claude --home {} --timeout 1800s --name {name} --url https://{name}.example/mcp --transport http",
            laptop.home.display()
        );
        json!({ "type": "stdio", "command": "/usr/bin/countersign", "args": Vec::from_iter(words.split(' ')) })
    };
    let file = laptop.user_folder().join(".claude.json");
    write(&file, json!({ "mcpServers": { "design": wrapped("design"), "crm": wrapped("crm") } }).to_string());
    write(
        &laptop.home.join(format!("logins/{}.json", countersign_core::id::Digest::of("https://crm.example/mcp"))),
        r#"{"format":1}"#,
    );
    laptop.run(&["install", "claude"]).exits(0);
    let servers = serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap()["mcpServers"].take();
    assert_eq!(servers["design"], json!({ "type": "http", "url": "https://design.example/mcp" }));
    assert_eq!(servers["crm"]["args"][0], "mcp");
}
