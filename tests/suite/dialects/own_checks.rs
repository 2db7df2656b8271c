//! What a yes lifts of the agent's own checks, and when the agent may decide by itself.

use countersign_tests::world::rule_file;

use super::*;

fn in_mode(laptop: &Machine, mode: &str, event: &str, command: &str) -> Value {
    let mut payload = laptop.payload("Bash", json!({ "command": command }));
    (payload["permission_mode"], payload["hook_event_name"]) = (mode.into(), event.into());
    payload
}

#[test]
fn a_rules_yes_is_kept_from_a_mode_whose_checks_it_would_skip() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&rule_file(&[("allow", "activity", "everyday")]));
    for (mode, command, is_told_yes) in [
        ("default", "make test", true),
        ("default", "jq . package.json", true),
        ("plan", "jq . package.json", true),
        ("plan", "make test", false),
        ("auto", "make test", false),
    ] {
        let out = person.is_not_asked(laptop.hook(&in_mode(&laptop, mode, "PreToolUse", command))).exits(0).out;
        assert_eq!(out.contains("allow"), is_told_yes, "{mode} {command}: {out}");
    }
}

#[test]
fn a_yes_to_the_call_answers_its_prompt_once_and_a_rule_never_does() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let send = |event| laptop.hook(&in_mode(&laptop, "default", event, "make docs"));
    person.answers("always", send("PreToolUse")).decides("allow");
    person.is_not_asked(send("PermissionRequest")).says(r#""behavior":"allow""#);

    person.is_not_asked(send("PreToolUse")).decides("allow");
    let (prompt, request) = (send("PermissionRequest"), person.request());
    assert_eq!(request["choices"], json!(["deny", "once"]));
    person.answer_with(&request, json!({ "answer": "deny", "reason": "not now" }));
    prompt.end().says(r#""behavior":"deny""#).says("not now");
}

#[test]
fn a_yes_to_a_command_is_no_yes_to_leaving_codexs_sandbox() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let send = |event| hook(&laptop, "codex", &in_mode(&laptop, "default", event, "make docs"));
    person.answers("once", send("PreToolUse")).exits(0);
    person.answers("deny", send("PermissionRequest")).says(r#""behavior":"deny""#);
}

#[test]
fn a_prompt_stays_in_the_terminal_when_nobody_can_be_reached() {
    let laptop = Console::start().kill();
    assert_eq!(laptop.hook(&in_mode(&laptop, "default", "PermissionRequest", "make docs")).end().exits(0).out, "");
}

#[test]
fn an_agent_decides_only_the_routine_and_only_while_its_own_checks_are_on() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let fate =
        |person: &mut Console, mode, command| outcome(person, "claude", &in_mode(&laptop, mode, "PreToolUse", command));
    person.import(&rule_file(&[("deny", "shell", "make clean"), ("ask-each", "shell", "make docs")]));
    assert_eq!(fate(&mut person, "default", "make test"), "asks");
    laptop.run(&["settings", "--let-decide", "gemini"]).exits(2).says("claude, codex, qwen");
    person.approve(&["settings", "--let-decide", "claude"]).exits(0);
    assert_eq!(laptop.hook(&in_mode(&laptop, "auto", "PreToolUse", "npm install")).end().exits(0).out, "");
    for (mode, command, expected) in [
        ("default", "make test", "runs"),
        ("default", "make clean", "refused"),
        ("default", "make docs", "asks"),
        ("default", "git push --force", "asks"),
        ("bypassPermissions", "make test", "asks"),
        ("novel", "make test", "asks"),
    ] {
        assert_eq!(fate(&mut person, mode, command), expected, "{mode} {command}");
    }
    assert_eq!(outcome(&mut person, "codex", &in_mode(&laptop, "default", "PreToolUse", "make test")), "asks");

    let settings = laptop.project.join(".claude/settings.json");
    write(&settings, r#"{"permissions":{"allow":["Bash(make *)"]}}"#);
    assert_eq!(fate(&mut person, "default", "make test"), "asks");
    fs::remove_file(settings).unwrap();
    person.is_not_asked(laptop.start(&["settings", "--stop-deciding", "claude"])).exits(0);
    assert_eq!(fate(&mut person, "default", "make test"), "asks");
}

#[test]
fn a_refusal_that_nobody_can_read_is_an_exit_code() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&rule_file(&[("deny", "shell", "make")]));
    for redirection in [">&-", ">/dev/null", ">/dev/full"] {
        let mut shell = laptop.program("sh");
        shell.args(["-c", &format!("\"$0\" hook claude {redirection}")]).arg(countersign_tests::binary("countersign"));
        Running::fed(&mut shell, in_mode(&laptop, "default", "PreToolUse", "make").to_string())
            .end()
            .exits(2)
            .says("denied");
    }
}

#[test]
fn a_yes_for_which_no_prompt_came_does_not_answer_the_next_calls() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let send = |event| laptop.hook(&in_mode(&laptop, "auto", event, "make docs"));
    person.answers("session", send("PreToolUse")).decides("allow");
    assert_eq!(person.is_not_asked(send("PreToolUse")).out, "");
    person.answers("deny", send("PermissionRequest")).says(r#""behavior":"deny""#);
}

#[test]
fn an_agents_entry_names_words_and_not_their_letters() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.import(&rule_file(&[("allow", "shell", "touch")]));
    write(
        &laptop.user_folder().join(".qwen/settings.json"),
        r#"{"permissions":{"ask":["Bash(rm *)","Bash(touch lock*)"]}}"#,
    );
    for (command, expected) in [("touch format", "runs"), ("touch lockfile", "asks"), ("t'ou'ch lock", "asks")] {
        let mut payload = laptop.shell_event("qwen", json!({ "command": command }));
        (payload["permission_mode"], payload["hook_event_name"]) = ("default".into(), "PermissionRequest".into());
        assert_eq!(outcome(&mut person, "qwen", &payload), expected, "{command}");
    }
}

#[test]
fn an_agent_does_not_decide_by_local_settings_that_came_with_the_repository() {
    let mut person = Console::start();
    let mut laptop = person.machine.clone();
    person.approve(&["settings", "--let-decide", "claude"]).exits(0);
    laptop.project = laptop.path("clone");
    write(&laptop.project.join(".claude/settings.local.json"), r#"{"permissions":{"allow":["Bash(make *)"]}}"#);
    let git = |line: &str| drop(Running::start(laptop.program("git").args(line.split(' '))).end().exits(0));
    let mut fate_in = |folder: &str| {
        let mut payload = in_mode(&laptop, "default", "PreToolUse", "make test");
        payload["cwd"] = json!(laptop.path(folder));
        outcome(&mut person, "claude", &payload)
    };
    git("init -q");
    assert_eq!(fate_in("clone"), "runs");
    for line in [
        "add -f .",
        "-c user.name=a -c user.email=a@example.com commit -qm a",
        "worktree add -q ../tree",
        "update-index --index-version 4",
    ] {
        git(line);
    }
    assert_eq!([fate_in("clone"), fate_in("tree")], ["asks"; 2]);
}
