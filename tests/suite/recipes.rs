//! Each hosted sandbox's script, run where no agent has been set up, and then the real agent with no token in sight.

use countersign_tests::claude::BYPASS;
use countersign_tests::console::Console;
use countersign_tests::isolation::{isolated, isolated_as_root, private_etc};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay};
use countersign_tests::{assert_has, binary};
use serde_json::json;

/// Returns the sandbox as its agent sees it, and the printed steps.
fn set_up(person: &mut Console, host: &str) -> (Machine, String) {
    let steps = person.approve(&["invite", "--for", host]).exits(0).out;
    let token = steps.split_whitespace().find_map(|word| word.strip_prefix("COUNTERSIGN_TOKEN=")).unwrap();
    let script = steps.split("\n\n").find(|block| block.contains("set -e")).unwrap();
    let mut sandbox = Machine::default();
    private_etc(&sandbox.user_folder());
    let run = |machine: &Machine| {
        let path = format!("{}:/usr/bin:/bin", binary("countersign").parent().unwrap().display());
        Running::fed(machine.program("bash").env("PATH", path).current_dir("/"), script).end()
    };
    run(&sandbox).exits(1).says("COUNTERSIGN_TOKEN");
    sandbox.token = Some(token.into());
    run(&sandbox).exits(0);
    sandbox.token = None;
    (sandbox, steps)
}

fn holds(host: &str, agent: &str, is_verified: bool) {
    let relay = Relay::start();
    let (mut person, _) = Console::behind(&relay);
    let (mut sandbox, steps) = set_up(&mut person, host);
    assert_eq!(steps.contains("unverified"), !is_verified);
    // Such a host loads none of the person's own settings, and may start the agent above the clone.
    for folder in [".claude", ".codex", ".copilot"] {
        let _ = std::fs::remove_dir_all(sandbox.user_folder().join(folder));
    }
    sandbox.project = sandbox.path("");
    let turn =
        sandbox.agent(agent, &[json!({ "shell": "touch refused" })], if agent == "claude" { &BYPASS } else { &[] });
    let request = person.request();
    person.answer_with(&request, json!({ "answer": "deny", "reason": "not there" }));
    assert_has(&turn.told()[0], "not there");
}

macro_rules! for_each_host {
    ($($name:ident: $host:literal, $agent:literal, $is_verified:literal;)*) => {$(
        #[test]
        fn $name() {
            isolated_as_root(|| holds($host, $agent, $is_verified));
        }
    )*};
}

for_each_host! {
    claude_on_the_web: "claude-web", "claude", false;
    codex_cloud: "codex-cloud", "codex", false;
    copilots_cloud_agent: "copilot", "copilot", false;
    codespaces: "codespaces", "copilot", true;
    e2b: "e2b", "codex", true;
    github_actions: "github-actions", "claude", true;
    a_container: "container", "qwen", true;
}

#[test]
fn cursors_cloud_gets_the_administrators_hook() {
    isolated(|| {
        let relay = Relay::start();
        let (mut person, _) = Console::behind(&relay);
        let (sandbox, steps) = set_up(&mut person, "cursor-cloud");
        assert_has(&steps, "unverified");
        let hooks: serde_json::Value =
            serde_json::from_slice(&std::fs::read("/etc/cursor/hooks.json").unwrap()).unwrap();
        let mut entry = sandbox.program("sh");
        entry.args(["-c", hooks["hooks"]["preToolUse"][0]["command"].as_str().unwrap()]).env_remove("COUNTERSIGN_HOME");
        let call = sandbox.shell_event("cursor", json!({ "command": "make deploy" }));
        person.answers("deny", Running::fed(&mut entry, call.to_string())).says(r#""permission":"deny""#);
    });
}
