//! A full disk, a damaged database or a lost key refuses, names the cause and loses nothing that was stored.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use countersign_core::token::Token;
use countersign_home::{Home, RuleCopy};
use countersign_tests::console::Console;
use countersign_tests::isolation::{Disk, isolated};
use countersign_tests::world::{Machine, Relay, files_in};
use countersign_tests::{assert_has, eventually};

#[test]
fn a_full_disk_in_the_sandbox_refuses_even_an_allowed_call() {
    isolated(|| {
        let mut person = Console::start();
        let sandbox = Machine::sandbox(&person.invite(&[]));
        let disk = Disk::mount(&sandbox.home);
        person.answers("always", sandbox.ask_tool("wiki", "search")).exits(0);
        disk.fill();
        // A call can still be recorded while there is room in a page that is already in use.
        let args = format!(r#"{{"q":"{}"}}"#, "a".repeat(30_000));
        for tool in ["search", "delete_page"] {
            person
                .is_not_asked(sandbox.ask(&["--server", "wiki", "--tool", tool, "--args", &args]))
                .exits(3)
                .says("disk is full");
        }
        disk.free();
        person.is_not_asked(sandbox.ask_tool("wiki", "search")).exits(0);
    });
}

#[test]
fn an_answer_that_cannot_be_stored_is_not_sent() {
    isolated(|| {
        let (relay, laptop) = (Relay::start(), Machine::default());
        let disk = Disk::mount(&laptop.home);
        let mut person = Console::start_on(&laptop);
        person.approve(&["connect", &relay.url]).exits(0);
        let sandbox = Machine::sandbox(&person.invite(&[]));
        let mut call = sandbox.ask_shell("make deploy");
        let request = person.request();

        disk.fill();
        person.answer(&request, "always");
        assert_has(person.next("error")["message"].as_str().unwrap(), "disk is full");
        person.is_not_asked(sandbox.ask_shell("make docs")).exits(3).says("disk is full");
        assert!(call.is_running());

        disk.free();
        person.answer(&request, "always");
        call.end().exits(0);
        assert_eq!(laptop.rules().len(), 1);
        laptop.history(|entries| entries.iter().any(|entry| entry["outcome"] == "failed"));
    });
}

#[test]
fn rules_that_could_not_be_saved_are_not_replaced_by_the_older_ones_at_the_relay() {
    let mut person = Console::start();
    let home = Home::locate(Some(person.machine.home.clone())).unwrap();
    let token = Token::decode(&fs::read_to_string(home.local_token()).unwrap()).unwrap();
    let (copy, path) = (RuleCopy::new(&home, &token), home.sandbox_folder(token.invite).join("rules"));
    person.approve(&["rules", "add", "allow", "--shell", "make deploy"]).exits(0);
    let older = fs::read(&path).unwrap();
    person.machine.run(&["rules", "remove", person.machine.rules()[0]["id"].as_str().unwrap()]).exits(0);
    let current = fs::read(&path).unwrap();
    let _machine = person.kill();

    let lock = path.with_extension("lock");
    fs::write(&path, &older).and_then(|()| fs::remove_file(&lock)).and_then(|()| fs::create_dir(&lock)).unwrap();
    assert!(copy.write(&current).is_err() && !path.exists());
    fs::remove_dir(&lock).unwrap();
    assert_has(&copy.accept(&older, None).unwrap_err().to_string(), "could not save the rules");
    copy.write(&current).unwrap();
    copy.accept(&older, None).unwrap();
    assert!(fs::read(&path).unwrap() == current);
}

#[test]
fn a_full_disk_at_the_relay_refuses_the_call() {
    isolated(|| {
        let server = Machine::default();
        let disk = Disk::mount(&server.home);
        let relay = Relay::start_on(server.clone(), None);
        let (mut person, token) = Console::behind(&relay);
        let sandbox = Machine::sandbox(&token);
        disk.fill();
        person.is_not_asked(sandbox.ask_shell("make docs")).exits(3).says("relay's disk is full");
        disk.free();
        person.answers("once", sandbox.ask_shell("make docs")).exits(0);
    });
}

/// A home with one rule, whose database is whole in its main file.
fn stopped_home() -> Machine {
    let mut person = Console::start();
    person.answers("always", person.machine.ask_tool("wiki", "search")).exits(0);
    let laptop = person.kill();
    let checkpoint = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('pragma wal_checkpoint(truncate)')";
    assert!(
        laptop.program("/usr/bin/python3").args(["-c", checkpoint]).arg(database(&laptop)).status().unwrap().success()
    );
    laptop
}

fn database(laptop: &Machine) -> std::path::PathBuf {
    laptop.home.join("approver/approver.db")
}

#[test]
fn a_damaged_database_is_reported_and_kept() {
    let laptop = stopped_home();
    let whole = fs::read(database(&laptop)).unwrap();
    let mut forged = whole.clone();
    for at in (0..whole.len() - 15).filter(|at| whole[*at..].starts_with(br#""tool":"search""#)) {
        forged[at + 8..at + 14].copy_from_slice(b"delete");
    }
    let scrambled = [&whole[..4096], &vec![0xa5; whole.len() - 4096]].concat();
    for damaged in
        [b"not a database at all".repeat(300), whole[..whole.len() / 2].to_vec(), scrambled, Vec::new(), forged]
    {
        fs::write(database(&laptop), &damaged).unwrap();
        for command in [&["console", "--json"][..], &["rules", "list"], &["history"]] {
            laptop.run(command).exits(1).says("damaged").says("approver.db");
        }
        laptop.ask_tool("wiki", "delete").end().exits(3);
        assert!(fs::read(database(&laptop)).unwrap() == damaged);
        // A write would sit in the log until SQLite happened to fold it into the file.
        assert!(fs::read(database(&laptop).with_extension("db-wal")).unwrap_or_default().is_empty());
    }
    fs::write(database(&laptop), whole).unwrap();
    assert_eq!(Console::start_on(&laptop).machine.rules().len(), 1);
}

#[test]
fn a_lost_key_is_never_replaced() {
    let laptop = stopped_home();
    let key = laptop.home.join("approver/key.json");
    fs::remove_file(&key).unwrap();
    laptop.run(&["console", "--json"]).exits(1).says("no new one was made");
    assert!(!key.exists());
}

#[test]
fn the_console_says_that_its_key_is_a_file_and_everything_is_private() {
    let mut person = Console::start();
    person.answers("always", person.machine.ask_tool("wiki", "search")).exits(0);
    eventually("the notice", || person.process.err().contains("key.json").then_some(()));
    for file in files_in(&person.machine.home) {
        assert!(fs::metadata(&file).map_or(true, |file| file.permissions().mode() & 0o077 == 0), "{}", file.display());
    }
}

#[test]
fn a_home_has_one_approver() {
    let person = Console::start();
    person.machine.run(&["console", "--json"]).exits(1).says("already running");
}
