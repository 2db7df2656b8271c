//! Trusting a conversation for a while, and the other wide answers: each remembers what it says.

use std::time::{SystemTime, UNIX_EPOCH};

use countersign_approver::history::parse_local_time;
use countersign_tests::console::Console;
use countersign_tests::desktop::{self, DIALOG, click, dialog_shows, sees, ui, xdotool};
use countersign_tests::isolation::on_a_desktop;
use countersign_tests::process::Running;
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

const INLINE: &str = "python3 -c 'print(1)'";

fn run_in(laptop: &Machine, session: &str, command: &str) -> Running {
    laptop.ask(&["--shell", command, "--session", session])
}

fn minutes_left(rule: &Value) -> u128 {
    let end = parse_local_time(rule["expires"].as_str().unwrap()).unwrap().0 as u128;
    (end - SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis()).div_ceil(60_000)
}

#[test]
fn trust_is_for_one_conversation_and_leaves_out_what_matters() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let trust = json!({ "answer": "always", "breadth": "conversation", "reach": "everywhere" });
    person.answers_with(trust, run_in(&laptop, "a", INLINE));
    for command in ["node -e 'console.log(2)'", "acmectl sync", "cargo test", "curl https://example.org/"] {
        person.is_not_asked(run_in(&laptop, "a", command)).exits(0);
    }
    for command in [
        "git push",
        "npm install left-pad",
        "cat .env",
        "git reset --hard",
        "acmectl sync && git push",
        "docker -H ssh://prod rm db",
        "RAILS_ENV=production rails db:migrate",
    ] {
        person.answers("deny", run_in(&laptop, "a", command)).exits(1);
    }
    person.answers("deny", laptop.ask(&["--server", "wiki", "--tool", "search", "--session", "a"])).exits(1);
    person.answers("deny", run_in(&laptop, "b", INLINE)).exits(1);
    person.answers("deny", laptop.ask_shell(INLINE)).exits(1);
}

#[test]
fn trust_lasts_20_minutes_or_an_hour_and_is_listed_but_never_exported() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    for (life, minutes) in [("forever", 20), ("today", 20), ("twenty_minutes", 20), ("hour", 60)] {
        let trust = json!({ "answer": "session", "breadth": "conversation", "life": life });
        person.answers_with(trust, run_in(&laptop, life, INLINE));
        let rule = laptop.rules().pop().unwrap();
        assert_eq!((&rule["trust"], minutes_left(&rule)), (&json!(true), minutes), "{life}");
    }
    laptop.run(&["rules", "list"]).says("'s conversation)");
    assert!(!laptop.run(&["rules", "export"]).exits(0).out.contains("[[rule]]"));
}

#[test]
fn trust_is_chosen_in_the_dialog_and_ended_in_the_tray() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        let hook = |command: &str| laptop.hook(&laptop.payload("Bash", json!({ "command": command })));
        let call = hook(INLINE);
        click("Options");
        click("trust this conversation");
        let shown = dialog_shows("trusts this conversation for 20 minutes");
        assert!(!shown.contains("for good") && !shown.contains("in this project"), "{shown}");
        ui(&["key", "Tab", "Down"]);
        dialog_shows("trusts this conversation for an hour");
        click("Allow for session");
        call.end().decides("allow");
        assert_eq!(minutes_left(&laptop.rules()[0]), 60);
        hook("acmectl sync").end().decides("allow");

        let tray = sees(&["tray"], "Stop trusting claude's conversation in example.com/acme/shop (until ");
        let item = tray.lines().find(|line| line.contains("Stop trusting")).unwrap();
        ui(&["tray-click", item.trim().split('\t').next().unwrap()]);
        eventually("trust to end", || (!ui(&["tray"]).contains("Stop trusting")).then_some(()));
        let _call = hook("acmectl sync");
        dialog_shows("acmectl sync");
    });
}

#[test]
fn a_denial_beside_everyday_work_says_that_it_is_for_the_one_call() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        let call = laptop.ask_shell("cargo test --release");
        assert_has(&dialog_shows("remembers everyday work"), "lets the agent run code that it wrote");
        click("Remember the denial");
        dialog_shows("denial refuses running exactly “cargo test --release”, in this project, for good");
        click("Deny");
        call.end().exits(1);
        let verdicts = ["cargo test --release", "cargo build"].map(|line| laptop.verdict(&[], &["--shell", line]));
        assert_eq!(verdicts, ["deny", "ask"]);
    });
}

#[test]
fn an_unknown_programs_words_can_be_edited_if_they_still_cover_the_call() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = laptop.ask_shell("acmectl cache list --all");
    let request = person.request();
    assert_eq!(request["offers"][0]["words"], "acmectl cache list");
    for (breadth, words, why) in [
        ("subcommand", "acmectl *", "plain words"),
        ("subcommand", "acmectl; make", "plain words"),
        ("subcommand", "", "plain words"),
        ("subcommand", "acmectl purge", "do not cover this call"),
        ("exact", "acmectl", "cannot be edited"),
    ] {
        person.answer_with(&request, json!({ "answer": "always", "breadth": breadth, "words": words }));
        assert_has(person.next("error")["message"].as_str().unwrap(), why);
    }
    person.answer_with(&request, json!({ "answer": "always", "words": "acmectl cache" }));
    call.end().exits(0);
    person.is_not_asked(laptop.ask_shell("acmectl cache size")).exits(0);
    person.answers("deny", laptop.ask_shell("acmectl sync")).exits(1);
}

#[test]
fn the_words_are_edited_in_the_dialog_too() {
    on_a_desktop(&[], || {
        let laptop = Machine::default();
        let _app = desktop::start(&laptop);
        let call = laptop.ask_shell("acmectl sync");
        click("Options");
        click("Edit the words");
        xdotool(&["type", "x"]);
        dialog_shows("those words do not cover this call");
        ui(&["key", "ctrl+a"]);
        xdotool(&["type", "acmectl"]);
        dialog_shows("Always allow remembers running “acmectl”");
        click("Always allow");
        call.end().exits(0);
        ui(&["gone", DIALOG]);
        laptop.ask_shell("acmectl status").end().exits(0);
    });
}

#[test]
fn rules_add_names_an_activity() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    laptop.run(&["rules", "add", "--help"]).exits(0).says("run code that it wrote");
    laptop.run(&["rules", "add", "allow", "--activity", "dangerous"]).says("cannot be allowed as a whole");
    person.approve(&["rules", "add", "allow", "--activity", "everyday"]).exits(0);
    laptop.run(&["rules", "add", "deny", "--activity", "installs"]).exits(0);
    laptop.run(&["rules", "add", "deny", "--shell", "gh * delete"]).exits(0);
    let at_one_host = ["--shell", "curl", "--activity", "reads-elsewhere", "--place", "example.org"];
    person.approve(&[&["rules", "add", "allow"][..], &at_one_host].concat()).exits(0);
    assert_eq!(laptop.rules()[3]["place"], "example.org");
    let lines = ["cargo test", "npm install left-pad", "gh repo delete", "git push"];
    assert_eq!(lines.map(|line| laptop.verdict(&[], &["--shell", line])), ["allow", "deny", "deny", "ask"]);
}
