//! What a release stored, this build opens whole. The fixtures' README says what each of them holds.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use countersign_tests::console::Console;
use countersign_tests::isolation::{Disk, isolated};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, files_in, write};
use countersign_tests::{assert_has, eventually};
use serde_json::{Value, json};

/// The stored requests name this folder, and the tokens this address.
const PROJECT: &str = "/srv/shop";
const RELAY: &str = "127.0.0.1:7465";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/0.1.0").join(name)
}

fn text_of(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap().trim().to_owned()
}

/// Where and when the fixtures were made.
struct World {
    made: SystemTime,
    clock: Vec<(&'static str, String)>,
}

fn in_their_world(body: impl FnOnce(&World)) {
    isolated(|| {
        let project = Path::new(PROJECT);
        let _disk = Disk::mount(project.parent().unwrap());
        // libfaketime leaves a semaphore named after each process that is killed, which fails the next with that id.
        let _semaphores = Disk::mount(Path::new("/dev/shm"));
        write(&project.join(".git/HEAD"), "ref: refs/heads/main\n");
        write(&project.join(".git/config"), "[remote \"origin\"]\n\turl = git@example.com:acme/shop.git\n");
        write(&project.join(".mcp.json"), r#"{"mcpServers": {"db": {"command": "db-server"}}}"#);

        let made: u64 = text_of("made-at").parse().unwrap();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let library = Running::start(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
        let clock = vec![
            ("LD_PRELOAD", library.end().exits(0).out.trim().to_owned()),
            ("FAKETIME", format!("{:+}", (made + 600).cast_signed() - now.cast_signed())),
            // Only the date is moved. Timers run as ever, and a file keeps the time that a program gives it.
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
            ("FAKE_UTIME", "0".into()),
        ];
        body(&World { made: UNIX_EPOCH + Duration::from_secs(made), clock });
    });
}

impl World {
    fn new_machine(&self) -> Machine {
        let mut machine = Machine::default();
        machine.project = PROJECT.into();
        machine.variables = self.clock.clone();
        machine
    }

    /// With a copy of that home. Git keeps neither modes nor times, so they are put back.
    fn machine(&self, name: &str) -> Machine {
        let (machine, home) = (self.new_machine(), fixture(name));
        for source in files_in(&home) {
            let target = machine.home.join(source.strip_prefix(&home).unwrap());
            DirBuilder::new().recursive(true).mode(0o700).create(target.parent().unwrap()).unwrap();
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(target).unwrap();
            file.write_all(&fs::read(source).unwrap()).unwrap();
            file.set_modified(self.made).unwrap();
        }
        machine
    }

    fn laptop(&self) -> Console {
        Console::start_on(&self.machine("laptop"))
    }

    fn relay(&self) -> (Running, Machine) {
        let machine = self.machine("relay");
        let relay = machine.start(&["relay", "--listen", RELAY]);
        eventually("the relay", || relay.line_from(0));
        (relay, machine)
    }

    fn sandbox(&self) -> Machine {
        let mut sandbox = self.machine("sandbox");
        sandbox.token = Some(text_of("tokens/cloud"));
        sandbox
    }

    fn new_sandbox(&self, invite: &str) -> Machine {
        let mut sandbox = self.new_machine();
        sandbox.token = Some(text_of(&format!("tokens/{invite}")));
        sandbox
    }
}

/// What the release printed for a command.
fn printed(command: &str) -> Vec<Value> {
    text_of(&format!("printed/{command}.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn list(machine: &Machine, command: &[&str]) -> Vec<Value> {
    machine.run(&[command, &["--json"]].concat()).exits(0).json_lines()
}

/// A later build may print more fields, and may reword its own sentence about a rule.
fn is_kept(old: &Value, new: &Value) -> bool {
    old.as_object().unwrap().iter().all(|(field, value)| field == "description" || new[field] == *value)
}

#[track_caller]
fn assert_all_kept(old: &[Value], new: &[Value]) {
    assert!(!old.is_empty());
    for old in old {
        let now = new.iter().find(|new| new["id"] == old["id"]).unwrap_or(&Value::Null);
        assert!(is_kept(old, now), "it was {old}\nand is {now}");
    }
}

/// Nothing is lost, changed or added.
#[track_caller]
fn assert_lists_as_it_did(machine: &Machine, command: &[&str]) {
    let (old, new) = (printed(command[0]), list(machine, command));
    assert_all_kept(&old, &new);
    assert_eq!(new.len(), old.len(), "{new:#?}");
}

/// Passes over the other requests that the fixtures left open.
#[track_caller]
fn request_for(person: &mut Console, command: &str) -> Value {
    loop {
        let request = person.request();
        if request["args"]["command"] == command {
            return request;
        }
    }
}

#[track_caller]
fn allow_once(person: &mut Console, sandbox: &Machine, command: &str) {
    let call = sandbox.ask_shell(command);
    let request = request_for(person, command);
    person.answer(&request, "once");
    call.end().exits(0);
}

/// Waits until the calls of `command` in history have exactly these kinds of outcome.
#[track_caller]
fn comes_to_record(machine: &Machine, command: &str, outcomes: &[&str]) {
    machine.history(|entries| {
        let calls = entries.iter().filter(|entry| entry["args"]["command"] == command);
        calls.map(|entry| &entry["outcome_kind"]).eq(outcomes)
    });
}

fn hook(sandbox: &Machine, session: &str, tool: &str, input: Value) -> Running {
    let mut payload = sandbox.payload(tool, input);
    payload["session_id"] = session.into();
    sandbox.hook(&payload)
}

#[test]
fn a_home_keeps_every_rule_invite_device_setting_and_entry_of_history() {
    in_their_world(|world| {
        let is_whole = |laptop: &Machine| {
            assert_lists_as_it_did(laptop, &["rules", "list", "--sessions"]);
            assert_lists_as_it_did(laptop, &["invites", "list"]);
            assert_lists_as_it_did(laptop, &["devices", "list"]);
            assert_lists_as_it_did(laptop, &["settings"]);
            assert_lists_as_it_did(laptop, &["history"]);
            assert_eq!(list(laptop, &["history", "--search", "refund zoë"]).len(), 1);
            laptop.run(&["history", "verify"]).exits(0);
        };
        // Before any approver of this build has had the chance to convert it, and after two have.
        let laptop = world.machine("laptop");
        is_whole(&laptop);
        let _person = Console::start_on(&laptop).restart();
        is_whole(&laptop);
        assert_lists_as_it_did(&laptop, &["notify", "list"]);
    });
}

#[test]
fn every_rule_still_means_what_it_did() {
    let table: &[(&str, &[&str])] = &[
        ("allow", &["--shell", "cargo test --release"]),
        ("allow", &["--shell", "make lint"]),
        ("ask", &["--shell", "make lint install"]),
        ("ask", &["--shell", "make lint", "--project", "/srv"]),
        ("ask", &["--shell", "make report"]),
        ("allow", &["--shell", "make preview"]),
        ("ask", &["--shell", "make revoked"]),
        ("allow", &["--shell", "make from-the-desk"]),
        ("allow", &["--shell", "make always"]),
        ("deny", &["--shell", "make never"]),
        ("allow", &["--shell", "deploy --password=throw-away-8Hq2"]),
        ("ask", &["--shell", "deploy --password=another-one-8Hq2"]),
        ("deny", &["--shell", "git push origin --force"]),
        ("ask-each", &["--shell", "terraform apply"]),
        ("allow", &["--read", "/opt/data/sales.csv"]),
        ("deny", &["--read", "secrets/plan"]),
        ("allow", &["--write", "src/main.rs"]),
        ("ask-each", &["--write", "src/billing/tax.rs"]),
        ("allow", &["--fetch", "https://api.example.com/v1"]),
        ("allow", &["--fetch", "https://example.org/docs/start"]),
        ("ask", &["--fetch", "https://example.org/admin"]),
        ("deny", &["--server", "crm", "--tool", "export"]),
        ("ask", &["--server", "crm", "--tool", "get_contact"]),
        ("allow", &["--server", "github", "--tool", "add_comment", "--args", r#"{"repo":"acme/site"}"#]),
        ("ask", &["--server", "github", "--tool", "add_comment", "--args", r#"{"repo":"acme/bank"}"#]),
        ("ask-session", &["--server", "bank", "--tool", "balance"]),
    ];
    in_their_world(|world| {
        let laptop = world.laptop();
        for (verdict, call) in table {
            assert_eq!(laptop.machine.verdict(&[], call), *verdict, "{call:?}");
        }
        assert_eq!(list(&laptop.machine, &["servers", "list"])[0]["state"], "approved");
        hook(&laptop.machine, "new", "WebSearch", json!({ "query": "tax" })).end().exits(0);
        laptop.machine.history(|entries| {
            entries.iter().any(|entry| entry["tool"] == "WebSearch" && entry["outcome_kind"] == "allowed_by_rule")
        });
    });
}

#[test]
fn a_request_in_the_inbox_still_waits_and_its_answer_reaches_the_notifier() {
    in_their_world(|world| {
        let mut person = world.laptop();
        let request = person.request();
        assert_eq!(request["args"]["command"], "make waiting");
        assert_eq!(request["invite"], "Cloud agents");
        person.answer(&request, "always");
        comes_to_record(&person.machine, "make waiting", &["allowed_by_person"]);
        assert_eq!(person.machine.verdict(&[], &["--shell", "make waiting"]), "allow");
        eventually("the notifier", || fs::read_to_string("/srv/notified").ok()?.find("make waiting"));
        person.machine.run(&["history", "verify"]).exits(0);
    });
}

#[test]
fn a_missed_request_can_be_allowed_and_each_allowed_retry_runs_once() {
    in_their_world(|world| {
        let (_relay, mut person, sandbox) = (world.relay(), world.laptop(), world.sandbox());
        let missed = printed("history").into_iter().find(|entry| entry["args"]["command"] == "make missed").unwrap();
        let allowing = person.machine.start(&["history", "allow", missed["id"].as_str().unwrap()]);
        let request = eventually("the change", || person.try_next("request").filter(|one| one["kind"] == "admin"));
        person.answer(&request, "once");
        allowing.end().exits(0);

        for command in ["make retried", "make missed"] {
            sandbox.ask_shell(command).end().exits(0);
            let again = sandbox.ask_shell(command);
            let request = request_for(&mut person, command);
            person.answer(&request, "deny");
            again.end().exits(1);
            comes_to_record(&person.machine, command, &["unanswered", "allowed_by_person", "denied_by_person"]);
        }
    });
}

#[test]
fn the_letters_in_a_relays_mailbox_are_delivered() {
    in_their_world(|world| {
        let (_relay, mut person) = (world.relay(), world.laptop());
        comes_to_record(&person.machine, "cargo test in-the-mailbox", &["allowed_by_rule"]);
        let request = request_for(&mut person, "make in-the-mailbox");
        assert_eq!(request["invite"], "Cloud agents");
        person.answer(&request, "deny");
        comes_to_record(&person.machine, "make in-the-mailbox", &["denied_by_person"]);
        person.machine.run(&["history", "verify"]).exits(0);
    });
}

#[test]
fn a_second_device_catches_up_from_the_mailbox_alone() {
    in_their_world(|world| {
        let (_relay, mut desk) = (world.relay(), Console::start_on(&world.machine("desk")));
        request_for(&mut desk, "make in-the-mailbox");
        assert_lists_as_it_did(&desk.machine, &["rules", "list", "--sessions"]);
        comes_to_record(&desk.machine, "make always", &["allowed_by_person"]);
        comes_to_record(&desk.machine, "make unattended", &["denied_unattended"]);
        desk.machine.run(&["history", "verify"]).exits(0);
    });
}

#[test]
fn each_token_does_what_it_did_through_the_old_relay_database() {
    in_their_world(|world| {
        let _relay = world.relay();
        // No approver runs yet, so these rules and this revocation are the ones that the relay had stored.
        let (cloud, nightly) = (world.new_sandbox("cloud"), world.new_sandbox("nightly"));
        cloud.ask_shell("make always").end().exits(0);
        cloud.ask_shell("make never").end().exits(1).says("not on a Friday");
        nightly.ask_shell("make report").end().exits(0);
        nightly.ask_shell("make new").end().exits(1);
        world.new_sandbox("revoked").ask_shell("make always").end().exits(3).says("revoked");

        let mut person = world.laptop();
        allow_once(&mut person, &cloud, "make report");
        comes_to_record(&person.machine, "make new", &["denied_unattended"]);
        // This home's own token, through the database of its own relay.
        let laptop = person.machine.clone();
        allow_once(&mut person, &laptop, "make here");
    });
}

#[test]
fn a_sandbox_with_no_relay_goes_by_its_copy_of_the_rules_and_its_ended_session() {
    in_their_world(|world| {
        let sandbox = world.sandbox();
        sandbox.ask_shell("cargo test").end().exits(0);
        sandbox.ask_shell("git push --force").end().exits(1).says("open a pull request, s’il vous plaît");
        let in_session = |session: &str| {
            let mut payload = sandbox.payload("Bash", json!({ "command": format!("make session-{session}") }));
            payload["session_id"] = session.into();
            Running::fed(&mut sandbox.command(&["hook", "claude", "--timeout", "2s"]), payload.to_string()).end()
        };
        in_session("open").decides("allow");
        in_session("ended").decides("deny");
    });
}

#[test]
fn all_that_a_sandbox_had_not_delivered_reaches_history() {
    in_their_world(|world| {
        let (_relay, mut person, sandbox) = (world.relay(), world.laptop(), world.sandbox());
        let laptop = person.machine.clone();
        let waiting = request_for(&mut person, "make waiting");
        sandbox.ask_shell("make lint").end().exits(0);
        for command in ["cargo test in-the-outbox", "cargo test in-the-journal", "make lint"] {
            comes_to_record(&laptop, command, &["allowed_by_rule"]);
        }
        eventually("the ended session's rule to go", || {
            let rules = laptop.run(&["rules", "list", "--sessions"]).exits(0).out;
            assert_has(&rules, "make session-open");
            (!rules.contains("make session-ended")).then_some(())
        });

        // Both gates died waiting, so neither call ran, and the answer that one of them had lets no other through.
        person.expect_closed(&waiting);
        comes_to_record(&laptop, "make waiting", &["cancelled"]);
        comes_to_record(&laptop, "make unconfirmed", &["cancelled"]);
        allow_once(&mut person, &sandbox, "make unconfirmed");

        assert_eq!(list(&laptop, &["history", "--outcome", "gap"]), [] as [Value; 0]);
        laptop.run(&["history", "verify"]).exits(0);
    });
}

#[test]
fn a_backup_restores_the_rules_invites_settings_and_history() {
    in_their_world(|world| {
        let (_relay, machine) = (world.relay(), world.new_machine());
        let mut restore = machine.command(&["restore", fixture("backup").to_str().unwrap()]);
        Running::start(restore.env("COUNTERSIGN_BACKUP_PASSPHRASE", "a throw-away passphrase")).end().exits(0);
        let mut person = Console::start_on(&machine);
        assert_lists_as_it_did(&machine, &["rules", "list", "--sessions"]);
        assert_lists_as_it_did(&machine, &["settings"]);
        let mut invites = printed("invites");
        invites.retain(|invite| !invite["relay"].is_null());
        assert_all_kept(&invites, &list(&machine, &["invites", "list"]));
        // The lost computer's own calls now go by its name.
        let mut history = printed("history");
        for entry in history.iter_mut().filter(|entry| entry["invite"] == "This computer") {
            entry["invite"] = "Laptop".into();
        }
        assert_all_kept(&history, &list(&machine, &["history"]));
        machine.run(&["history", "verify"]).exits(0);
        allow_once(&mut person, &world.new_sandbox("cloud"), "make new");
    });
}
