//! A stricter rule that names a folder through a link binds the files in it, whoever judges the call and whenever.

use std::path::PathBuf;
use std::time::Duration;

use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, rule_file, write};
use rustix::process::Signal;

/// A sandbox that has never connected, in which `~/.vault` leads into the folder that is returned.
fn sandbox_with_a_vault(token: &str) -> (Machine, PathBuf) {
    let sandbox = Machine::sandbox(token);
    let data = sandbox.path("data");
    write(&data.join("vault/key"), "");
    std::fs::create_dir_all(sandbox.user_folder()).unwrap();
    std::os::unix::fs::symlink(data.join("vault"), sandbox.user_folder().join(".vault")).unwrap();
    (sandbox, data.canonicalize().unwrap())
}

fn read(sandbox: &Machine, file: PathBuf) -> Running {
    sandbox.ask(&["--read", file.to_str().unwrap()])
}

#[test]
fn a_new_sandbox_on_a_slow_relay_is_bound() {
    for effect in ["deny", "ask-each"] {
        let mut relay = Relay::start();
        let (mut person, token) = Console::behind(&relay);
        let (sandbox, data) = sandbox_with_a_vault(&token);
        person
            .import(&rule_file(&[("allow", "read", &format!("{}/**", data.display())), (effect, "read", "~/.vault")]));
        relay.process().signal(Signal::STOP);
        let call = read(&sandbox, data.join("vault/key"));
        std::thread::sleep(Duration::from_secs(2));
        relay.process().signal(Signal::CONT);
        if effect == "deny" { person.is_not_asked(call) } else { person.answers("deny", call) }.exits(1);
        person.is_not_asked(read(&sandbox, data.join("other"))).exits(0);
    }
}

#[test]
fn a_waiting_call_is_bound_by_rules_that_arrive() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (sandbox, data) = sandbox_with_a_vault(&token);
    let call = read(&sandbox, data.join("vault/key"));
    person.request();
    person.import(&rule_file(&[("allow", "read", &format!("{}/**", data.display())), ("deny", "read", "~/.vault")]));
    call.end().exits(1).says("~/.vault");
}

#[test]
fn the_approvers_allow_does_not_settle_a_waiting_call_that_a_new_rule_asks_about() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    let (sandbox, data) = sandbox_with_a_vault(&token);
    let call = read(&sandbox, data.join("vault/key"));
    person.request();
    person
        .import(&rule_file(&[("allow", "read", &format!("{}/**", data.display())), ("ask-each", "read", "~/.vault")]));
    person.answers("deny", call).exits(1);
}

#[test]
fn it_holds_however_many_stricter_rules_came_before() {
    let mut person = Console::start();
    let (sandbox, data) = sandbox_with_a_vault(&person.invite(&[]));
    let (everything, others) =
        (format!("{}/**", data.display()), Vec::from_iter((0..40).map(|n| format!("~/other-{n}"))));
    let mut rules = Vec::from_iter(others.iter().map(|folder| ("deny", "read", folder.as_str())));
    rules.extend([("allow", "read", everything.as_str()), ("deny", "read", "~/.vault"), ("allow", "shell", "upload")]);
    person.import(&rule_file(&rules));
    person.is_not_asked(read(&sandbox, data.join("vault/key"))).exits(1);
    person.is_not_asked(sandbox.ask_shell("upload")).exits(0);
    write(&data.join("vault/key"), "open sesame");
    for line in [format!("grep -r . {}", data.display()), "upload \"$FILE\"".into()] {
        person.answers("deny", sandbox.ask_shell(&line)).exits(1);
    }
}

#[test]
fn an_allow_holds_through_a_link_at_the_top_of_the_disk_and_through_no_other() {
    // Debian's `/lib` leads to `/usr/lib`, as a Mac's `/tmp` leads to `/private/tmp`.
    assert!(PathBuf::from("/lib").is_symlink());
    let mut person = Console::start();
    let (laptop, data) = (person.machine.clone(), person.machine.path("data"));
    write(&laptop.path("elsewhere/notes"), "");
    std::os::unix::fs::symlink(laptop.path("elsewhere"), &data).unwrap();
    let in_data = format!("{}/**", data.display());
    person.import(&rule_file(&[("allow", "write", "/lib/shop/**"), ("allow", "write", &in_data)]));

    person.is_not_asked(laptop.ask(&["--write", "/lib/shop/notes"])).exits(0);
    person.is_not_asked(laptop.ask_shell("echo a > /lib/shop/notes")).exits(0);
    for file in ["/lib/shop/../notes", "/lib/shop2/notes", data.join("notes").to_str().unwrap()] {
        person.answers("deny", laptop.ask(&["--write", file])).exits(1);
    }
}
