//! The person's own commands, before and after each approval.

use std::fs;

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, holds, rule_file, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

/// Sets a command that appends each event to a file of its name, and any further arguments that it is given.
fn set_log(console: &mut Console, name: &str, when: &str) {
    let file = console.machine.path(name);
    let script = r#"{ cat; [ $# = 0 ] || echo "$@"; } >>"$0""#;
    console
        .approve(&["notify", "set", name, "--when", when, "--", "sh", "-c", script, file.to_str().unwrap()])
        .exits(0);
}

#[track_caller]
fn events(machine: &Machine, name: &str, count: usize) -> Vec<Value> {
    eventually("the events", || {
        let text = fs::read_to_string(machine.path(name)).ok().filter(|text| text.ends_with('\n'))?;
        let events = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        Some(events.filter(|event| event["kind"] != "admin").collect::<Vec<_>>()).filter(|events| events.len() >= count)
    })
}

fn listed(machine: &Machine) -> Vec<Value> {
    machine.run(&["notify", "list", "--json"]).exits(0).json_lines()
}

#[test]
fn a_command_hears_of_each_request_and_its_end_as_json_and_never_as_arguments() {
    let mut console = Console::start();
    console.import(&rule_file(&[("allow", "shell", "make test")]));
    set_log(&mut console, "both", "both");
    set_log(&mut console, "after", "after");
    let mut console = console.restart();
    let machine = console.machine.clone();
    let hostile = format!("make $(touch {})", machine.path("ran").display());

    machine.ask_shell("make test").end().exits(0);
    let asked = console.answers_with(json!({ "answer": "deny", "reason": "no" }), machine.ask_shell(&hostile));
    console.answers("once", machine.ask_tool("crm", "drop")).exits(0);
    let cancelled = machine.ask_shell("make b");
    console.request();
    drop(cancelled);

    let both = events(&machine, "both", 6);
    let brief: Value = both.iter().map(|event| json!([event["event"], event["outcome"], event["answer"]])).collect();
    let before = json!(["before", null, null]);
    let after =
        [json!(["after", "denied", "deny"]), json!(["after", "allowed", "once"]), json!(["after", "cancelled", null])];
    assert_eq!(brief, json!([before, after[0], before, after[1], before, after[2]]));
    assert_eq!((&both[0]["id"], &both[1]["id"], &both[1]["reason"]), (&asked["id"], &asked["id"], &json!("no")));
    assert_eq!((&both[0]["args"]["command"], &both[2]["server"]), (&json!(hostile), &json!("crm")));
    assert!(events(&machine, "after", 3).iter().all(|event| event["event"] == "after"));
    assert!(!machine.path("ran").exists());
}

#[test]
fn a_command_can_neither_decide_nor_delay_and_is_stopped_in_the_end() {
    let mut console = Console::start();
    let machine = console.machine.clone();
    let pid_file = machine.path("pid");
    let hanging = r#"sleep 90 & echo $! >"$0"; echo '{"answer":"once"}'"#;
    console.approve(&["notify", "set", "fails", "--", "false"]).exits(0);
    console
        .approve(&["notify", "set", "hangs", "--when", "before", "--", "sh", "-c", hanging, pid_file.to_str().unwrap()])
        .exits(0);

    console.answers("deny", machine.ask_shell("make a")).exits(1);
    let pid = eventually("the command", || fs::read_to_string(&pid_file).ok().filter(|pid| pid.ends_with('\n')));
    // Were each to wait for the command, these would outlast the test's patience.
    let asking: Vec<_> = (0..8).map(|n| machine.ask_shell(&format!("make {n}"))).collect();
    let requests: Vec<_> = asking.iter().map(|_| console.request()).collect();
    requests.iter().for_each(|request| console.answer(request, "once"));
    asking.into_iter().for_each(|ask| drop(ask.end().exits(0)));
    assert_has(&listed(&machine)[0]["last_failure"].to_string(), "exit status: 1");

    let is_alive =
        |pid: &str| fs::read_to_string(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|line| !line.is_empty());
    eventually("the command to be stopped", || {
        listed(&machine)[1]["last_failure"].as_str()?.contains("10 seconds").then_some(())
    });
    machine.run(&["notify", "remove", "hangs"]).exits(0);
    eventually("what it started to end", || (!is_alive(&pid)).then_some(()));
    eventually("its last run to end", || {
        (!is_alive(&fs::read_to_string(&pid_file).ok().filter(|pid| pid.ends_with('\n'))?)).then_some(())
    });
    assert!(!console.process.out().contains(r#""answer""#));
}

#[test]
fn setting_a_command_is_a_request_and_holds_on_this_device_alone() {
    let mut console = Console::start();
    let machine = console.machine.clone();
    let setting = machine.start(&["notify", "set", "chat", "--", "echo", "two words"]);
    let asked = console.request();
    assert_has(asked["args"]["change"].as_str().unwrap(), "/echo 'two words'");
    console.answer(&asked, "deny");
    setting.end().exits(1);
    assert!(listed(&machine).is_empty());

    console.approve(&["notify", "set", "chat", "--", "echo", "FAKE-webhook"]).exits(0);
    let (other, sandbox) = (console.add_device("Laptop"), Machine::sandbox(&console.invite(&[])));
    console.answers("once", sandbox.ask_shell("make a")).exits(0);
    assert!(listed(&other.machine).is_empty() && !holds(&sandbox.home, "FAKE-webhook"));

    let file = countersign_tests::world::files_in(&machine.home)
        .into_iter()
        .find(|file| file.ends_with("notify.json"))
        .unwrap();
    write(&file, fs::read_to_string(&file).unwrap().replace("FAKE-webhook", "elsewhere"));
    let _console = console.restart();
    assert_eq!(machine.run(&["notify", "list"]).exits(0).says("was changed by something else").out, "");
}

#[test]
fn commands_past_the_limits_are_refused_without_asking() {
    let mut console = Console::start();
    for name in ["1", "2", "3", "4", "5", "6", "7", "8", "8"] {
        console.approve(&["notify", "set", name, "--", "true"]).exits(0);
    }
    let long = "a".repeat(5_000);
    for (args, code, words) in [
        (&["set", "9", "--", "true"][..], 2, "8 commands already"),
        (&["set", "1", "--", "echo hello"], 2, "is not a program"),
        (&["set", "1", "--", "echo", &long], 2, "4,096 bytes"),
        (&["set", "a\nb", "--", "true"], 2, "a name is"),
        (&["remove", "9"], 1, "there is no command"),
    ] {
        console.is_not_asked(console.machine.start(&[&["notify"], args].concat())).exits(code).says(words);
    }
    console.is_not_asked(console.machine.start(&["notify", "remove", "8"])).exits(0);
    assert_eq!(listed(&console.machine).len(), 7);
}
