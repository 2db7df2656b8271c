//! What the dialog offers to remember, and what the stricter verdicts let it.

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::task;
use countersign_tests::world::{Machine, holds, rule_file};
use serde_json::{Value, json};

fn offers(request: &Value) -> Vec<&str> {
    request["offers"].as_array().unwrap().iter().map(|offer| offer["breadth"].as_str().unwrap()).collect()
}

#[test]
fn what_is_proposed_follows_from_what_the_command_does() {
    let mut person = Console::start();
    for (line, expected, proposed) in [
        ("uv run pytest | tail -5", &["routine", "subcommand", "exact"][..], "everyday work"),
        ("git push origin main", &["subcommand", "exact"], "changing a remote with “git push”"),
        ("git add . && npm i", &["routine", "subcommand", "exact"], "everyday work, and installing with “npm install”"),
        ("curl -s https://a.example/x", &["subcommand", "exact"], "reading elsewhere with “curl” at a.example"),
        ("cat /usr/share/dict/a.txt", &["subcommand", "exact"], "reading any file in “/usr/share/dict/”"),
        ("tracker issue list --mine", &["subcommand", "exact"], "running “tracker issue list”"),
        ("tracker close --help", &["exact"], "running exactly “tracker close --help”"),
        ("/usr/bin/python3.12 -c 1 | tail -5", &["exact"], "running exactly “/usr/bin/python3.12 -c 1”"),
        ("git push --force", &["exact"], "running exactly “git push --force”"),
        ("git -c a=b gc", &["exact"], "running exactly “git -c a=b gc”"),
        ("make $TARGET > $LOG", &["exact"], "running exactly “make $TARGET > $LOG”"),
    ] {
        let request = person.answers_with(json!({ "answer": "deny" }), person.machine.ask_shell(line));
        let mut breadths = offers(&request);
        breadths.retain(|breadth| !breadth.starts_with("conversation"));
        assert_eq!((&breadths[..], request["offers"][0]["covers"].as_str().unwrap()), (expected, proposed), "{line}");
    }
}

#[test]
fn what_is_proposed_covers_nothing_worse() {
    for (asked, covered, worse) in [
        ("gh api repos/acme/shop/pulls", "gh api repos/acme/shop/issues", "gh api repos/acme/shop/issues -f a=b"),
        (
            "gh api repos/acme/shop/issues -f a=b",
            "gh api repos/acme/shop/pulls -f a=b",
            "gh api -X DELETE repos/acme/shop",
        ),
        (
            "gh api repos/a/b/issues -f a=b",
            "gh api -X PATCH repos/a/b/issues/1",
            "gh api -X PUT repos/a/b/pulls/1/merge",
        ),
        ("kubectl delete pod web", "kubectl delete pod web | tail -1", "kubectl --context prod delete pod web"),
        ("source .env && npm test", "source .env && npm run lint", "cat .env"),
        ("ssh -i ~/.ssh/id_rsa web ls", "ssh -i ~/.ssh/id_rsa web df", "cat ~/.ssh/id_rsa"),
        ("dotenv -e .env -- npm test", "dotenv -e .env -- npm test | tail -1", "cat .env"),
        ("openssl rsa -in a.key -noout", "openssl rsa -in a.key -noout | tail -1", "openssl rsa -in a.key -text"),
        ("cat .env", "head .env", "cd api && cat .env"),
        ("fly scale show", "fly scale show | tail -1", "fly scale count 0"),
        ("git push origin fix", "git push -u origin \"$(git branch --show-current)\"", "git push heroku fix"),
        ("scp web:a.log .", "scp web:b.log .", "scp a.log web:"),
        ("docker rm web", "docker rm db", "docker -H ssh://prod rm db"),
        ("docker exec web ls", "docker exec web cat a.log", "docker exec web env"),
        ("rails db:migrate", "rails db:migrate VERSION=1", "rails db:migrate RAILS_ENV=production"),
        ("bash db.sh status", "bash db.sh tables", "bash db.sh reset"),
        ("cat ~/.config/a.toml", "head ~/.config/a.toml", "cat ~/.config/stripe/config.toml"),
        ("curl https://a.example/x", "curl -s https://a.example/y", "curl -d x https://a.example/y"),
        ("curl -d x http://localhost:1/x", "curl -d y http://localhost:1/y", "curl -d x https://a.example/y"),
        ("mytool --list", "mytool --all", "mytool close 7"),
        ("ls ~/notes", "cat ~/notes/a.md", "cat ~/notes/.env"),
        ("python3 - <<EOF\n1\nEOF", "python3 - <<EOF\n1\nEOF", "python3 - <<EOF\n2\nEOF"),
    ] {
        let mut person = Console::start();
        person.answers("always", person.machine.ask_shell(asked)).exits(0);
        person.is_not_asked(person.machine.ask_shell(covered)).exits(0);
        person.answers("deny", person.machine.ask_shell(worse)).exits(1);
    }
}

#[test]
fn a_tool_that_deletes_or_pays_is_proposed_for_these_arguments_only() {
    let mut person = Console::start();
    for (tool, breadth, reach) in [
        ("search", "tool", "everywhere"),
        ("get_charge", "tool", "everywhere"),
        ("deletePage", "exact", "project"),
        ("create_refund", "exact", "project"),
        ("S3DeleteObject", "exact", "project"),
        ("execute_sql", "exact", "project"),
        ("reset_search_index", "exact", "project"),
    ] {
        let request = person.answers_with(json!({ "answer": "deny" }), person.machine.ask_tool("wiki", tool));
        assert_eq!([&request["offers"][0]["breadth"], &request["offers"][0]["reach"]], [breadth, reach], "{tool}");
    }
    let long = json!({ "pages": vec![1; 1000] }).to_string();
    let call = person.machine.ask(&["--server", "wiki", "--tool", "deletePages", "--args", &long]);
    assert_eq!(person.answers_with(json!({ "answer": "deny" }), call)["offers"], json!([]));
}

#[test]
fn a_tool_that_can_run_anything_is_remembered_for_one_use() {
    for (agent, tool, asked, covered, other) in [
        (
            "claude",
            "Skill",
            json!({ "skill": "tidy" }),
            json!({ "skill": "tidy", "args": "src" }),
            json!({ "skill": "ship" }),
        ),
        ("hermes", "execute_code", json!({ "code": "1" }), json!({ "code": "1" }), json!({ "code": "2" })),
    ] {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        let call =
            |input| Running::fed(&mut laptop.command(&["hook", agent]), laptop.event(agent, tool, input).to_string());
        person.answers("always", call(asked));
        person.is_not_asked(call(covered));
        let request = person.answers_with(json!({ "answer": "deny" }), call(other));
        assert_eq!(offers(&request).iter().any(|breadth| breadth.starts_with("conversation")), tool != "Skill");
    }
}

#[test]
fn each_breadth_covers_what_it_says() {
    let tool = |tool, args| vec!["--server", "wiki", "--tool", tool, "--args", args];
    for (breadth, asked, covered, open) in [
        ("subcommand", vec!["--shell", "git push origin a"], vec!["--shell", "git push b"], vec!["--shell", "git gc"]),
        (
            "exact",
            vec!["--shell", "cargo test"],
            vec!["--shell", "cargo test 2>&1 | tail"],
            vec!["--shell", "cargo test x"],
        ),
        ("exact", vec!["--shell", "make $A > b"], vec!["--shell", "make $A > b"], vec!["--shell", "make $A > c"]),
        ("folder", vec!["--write", "src/a.rs"], vec!["--write", "src/deep/b.rs"], vec!["--write", "b.rs"]),
        ("project", vec!["--write", "a.rs"], vec!["--shell", "echo > docs/b.md"], vec!["--write", "../b.rs"]),
        (
            "host",
            vec!["--fetch", "https://a.example/x"],
            vec!["--fetch", "https://a.example/y"],
            vec!["--fetch", "https://b.a.example"],
        ),
        ("exact", tool("edit", r#"{"a":1}"#), tool("edit", r#"{ "a": 1 }"#), tool("edit", r#"{"a":1,"b":2}"#)),
        ("server", tool("edit", "{}"), tool("search", "{}"), vec!["--server", "wiki2", "--tool", "edit"]),
    ] {
        let mut person = Console::start();
        person.answers_with(json!({ "answer": "always", "breadth": breadth }), person.machine.ask(&asked));
        person.is_not_asked(person.machine.ask(&covered)).exits(0);
        person.answers("deny", person.machine.ask(&open)).exits(1);
    }
}

#[test]
fn reach_and_life_can_be_changed() {
    let mut person = Console::start();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    person.answers_with(
        json!({ "answer": "always", "reach": "invite", "life": "hour" }),
        sandbox.ask_tool("wiki", "edit"),
    );
    person.is_not_asked(sandbox.ask_tool("wiki", "edit")).exits(0);
    person.answers("deny", person.machine.ask_tool("wiki", "edit")).exits(1);
    assert!(person.machine.rules()[0]["expires"].is_string());

    person.answers_with(
        json!({ "answer": "always", "breadth": "exact", "reach": "everywhere" }),
        sandbox.ask_shell("make docs"),
    );
    person.is_not_asked(person.machine.ask(&["--shell", "make docs", "--project", "../user"])).exits(0);
    person.import("[[rule]]\neffect = \"allow\"\nshell = \"make lint\"\nexpires = 2020-01-01");
    person.answers("deny", sandbox.ask_shell("make lint")).exits(1);
}

#[test]
fn a_secret_is_in_no_rule_and_the_rule_is_no_wider_for_it() {
    let mut person = Console::start();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    let line = "deployctl up --password FAKE-pw-4471";
    person.answers_with(json!({ "answer": "always", "breadth": "exact" }), person.machine.ask_shell(line));
    let request = person.answers_with(
        json!({ "answer": "deny" }),
        person.machine.ask(&["--fetch", "https://a.example/?token=FAKE-pw-4471"]),
    );
    assert!(offers(&request).starts_with(&["host"]) && !offers(&request).contains(&"exact"));

    person.answers("deny", sandbox.ask_shell("deployctl up --password other")).exits(1);
    let exported = person.machine.run(&["rules", "export"]).exits(0).out;
    assert!(exported.contains("deployctl up") && !exported.contains("4471") && !holds(&sandbox.home, "FAKE-pw"));
    person.is_not_asked(sandbox.ask_shell(line)).exits(0);
    sandbox.assert_verdicts(&exported, &[], "--shell", &[("allow", line), ("ask", "deployctl up --password •••")]);
}

#[test]
fn ask_session_is_never_allowed_for_good_and_ask_each_never_at_all() {
    let mut person = Console::start();
    person.import(&rule_file(&[
        ("ask-session", "shell", "make"),
        ("ask-each", "shell", "make deploy"),
        ("allow", "shell", "make"),
    ]));
    let laptop = person.machine.clone();
    let call = |line, session| laptop.ask(&["--shell", line, "--session", session]);
    assert_eq!(
        person.answers_with(json!({ "answer": "session" }), call("make docs", "a"))["choices"],
        json!(["deny", "once", "session"])
    );
    person.is_not_asked(call("make docs", "a")).exits(0);
    person.answers("deny", call("make docs", "b")).exits(1);
    for _ in 0..2 {
        assert_eq!(
            person.answers_with(json!({ "answer": "once" }), call("make deploy", "a"))["choices"],
            json!(["deny", "once"])
        );
    }
}

#[test]
fn a_hook_gives_no_opinion_on_harmless_calls_until_the_defaults_are_off() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let calls = [
        ("Read", json!({ "file_path": "src/a.rs" })),
        ("TodoWrite", json!({})),
        ("Bash", json!({ "command": "git status" })),
    ];
    for (tool, input) in calls.clone() {
        assert_eq!(person.is_not_asked(laptop.hook(&laptop.payload(tool, input))).exits(0).out, "");
    }
    assert!(laptop.history(|entries| entries.len() == 3).iter().all(|entry| entry["decided_by"] == "defaults"));
    person.approve(&["settings", "--defaults", "off"]).exits(0);
    for (tool, input) in calls {
        person.answers("once", laptop.hook(&laptop.payload(tool, input))).decides("allow");
    }
}

#[test]
fn a_line_in_another_shell_matches_exactly_or_asks() {
    let mut person = Console::start();
    person.import(
        &(rule_file(&[("allow", "shell", "git status"), ("deny", "shell", "git push"), ("allow", "shell", "dir src")])
            + "exact = true"),
    );
    let laptop = person.machine.clone();
    let line = |command| laptop.hook(&laptop.payload("PowerShell", json!({ "command": command })));
    person.is_not_asked(line("dir src")).decides("allow");
    person.is_not_asked(line("dir; git push")).decides("deny");
    person.answers("always", line("git status $short")).decides("allow");
    person.is_not_asked(line("git status $short")).decides("allow");
}

#[test]
fn a_coding_task_takes_few_dialogs_and_what_is_remembered_follows_the_person() {
    let mut person = Console::start();
    let token = person.invite(&[]);
    let first = task::play(&mut person, &Machine::sandbox(&token));
    assert!(first.len() <= 10, "{first:#?}");
    assert_eq!(task::play(&mut person, &Machine::sandbox(&token)), [""; 0]);
}
