//! Secrets stay out of history, the database's files, sandboxes' rules and the person's own commands.

use std::fs;

use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::world::{Machine, files_in, holds};
use serde_json::json;

const PASSWORD: &str = "hunter2Zq9";

fn key_lines() -> Vec<String> {
    let line = |number: u8| countersign_core::id::Digest::of([number]).to_string().replace('0', "Q").replace('1', "z");
    (0..26).map(line).collect()
}

#[test]
fn a_long_call_is_masked_before_it_is_shortened() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----\n", key_lines().join("\n"));
    let padding = |kib: usize| "some ordinary text\n".repeat(kib * 1024 / 19);
    let texts =
        [padding(40) + &key, key.clone() + &padding(40), padding(400) + &key, padding(1) + &key + &padding(400)];
    for text in &texts {
        let write = laptop.payload("Write", json!({ "file_path": "notes.txt", "content": text }));
        person.answers("once", laptop.hook(&write)).decides("allow");
    }
    let command = format!("cat >notes.txt <<'END'\n{}END", texts[0]);
    person.answers("deny", laptop.hook(&laptop.payload("Bash", json!({ "command": command })))).decides("deny");
    let history = json!(laptop.history(|entries| entries.len() == 5)).to_string();
    assert!(history.contains("some ordinary text"));
    assert_eq!(key_lines().iter().find(|line| history.contains(&line[..16]) || history.contains(&line[48..])), None);
}

#[test]
fn a_settled_request_leaves_nothing_in_the_databases_files_and_the_one_file_is_a_whole_copy() {
    let mut person = Console::start();
    let (laptop, line) = (person.machine.clone(), format!("mysql -p{PASSWORD} shop"));
    let folder = laptop.home.join("approver");
    for is_quitting in [false, true] {
        let (call, request) = (laptop.ask_shell(&line), person.request());
        assert!(holds(&folder, PASSWORD));
        person.answer(&request, "once");
        call.end().exits(0);
        if !is_quitting {
            eventually("the secret to go", || (!holds(&folder, PASSWORD)).then_some(()));
        }
    }
    person.quit();
    assert!(!holds(&folder, PASSWORD));

    let (young, elsewhere) = (Console::start(), Machine::default());
    young.machine.run(&["rules", "add", "deny", "--shell", "reboot"]).exits(0);
    fs::create_dir_all(elsewhere.home.join("approver")).unwrap();
    fs::copy(young.machine.home.join("approver/approver.db"), elsewhere.home.join("approver/approver.db")).unwrap();
    assert_eq!(elsewhere.rules()[0]["shell"], "reboot");
}

#[test]
fn a_rule_for_a_line_with_a_password_holds_in_a_sandbox_that_is_sent_no_digest_of_it() {
    let mut person = Console::start();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    let [allowed, denied] =
        ["shopctl sync --password {}", "mysqldump -p{} shop"].map(|line| line.replace("{}", PASSWORD));
    person.answers_with(json!({ "answer": "always", "breadth": "exact" }), sandbox.ask_shell(&allowed));
    person.answers_with(json!({ "answer": "deny", "remember": true, "breadth": "exact" }), sandbox.ask_shell(&denied));
    person.approve(&["rules", "add", "allow", "--shell", "mysqldump"]).exits(0);

    person.is_not_asked(sandbox.ask_shell(&allowed)).exits(0);
    person.is_not_asked(sandbox.ask_shell(&denied)).exits(1);
    person.is_not_asked(sandbox.ask_shell(&denied.replace(PASSWORD, "another1"))).exits(0);
    person.answers("deny", sandbox.ask_shell(&allowed.replace(PASSWORD, "another1"))).exits(1);
    let exported = person.machine.run(&["rules", "export"]).exits(0).out;
    let is_digest = |word: &&str| word.len() == 64 && word.chars().all(|c| c.is_ascii_hexdigit());
    let digests = Vec::from_iter(exported.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_digest));
    assert_eq!(digests.len(), 2, "{exported}");
    let copy = files_in(&sandbox.home).into_iter().find(|file| file.ends_with("rules")).unwrap();
    let copy = String::from_utf8_lossy(&fs::read(copy).unwrap()).into_owned();
    assert!(copy.contains("mysqldump") && !digests.iter().chain([&PASSWORD]).any(|secret| copy.contains(secret)));
}

#[test]
fn the_persons_own_commands_get_what_history_keeps() {
    let mut person = Console::start();
    let (laptop, file) = (person.machine.clone(), person.machine.path("heard"));
    person
        .approve(&["notify", "set", "log", "--when", "both", "--", "sh", "-c", r#"cat >>"$0""#, file.to_str().unwrap()])
        .exits(0);
    let answer = json!({ "answer": "deny", "reason": format!("not with password={PASSWORD}") });
    person.answers_with(answer, laptop.ask_shell(&format!("mysql -p{PASSWORD} shop")));
    let heard = eventually("both events", || fs::read_to_string(&file).ok().filter(|text| text.contains("denied")));
    assert!(heard.contains("mysql -p••• shop") && !heard.contains(PASSWORD), "{heard}");
}
