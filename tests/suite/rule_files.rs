//! Adding, importing, exporting, trying out and suggesting rules.

use countersign_tests::console::Console;
use countersign_tests::world::{Machine, rule_file, write};
use serde_json::json;

#[test]
fn a_file_with_a_mistake_is_refused_whole_with_its_line() {
    let mut person = Console::start();
    for (mistake, line, fix) in [
        ("effect = \"allow\"\nshel = \"ls\"", 7, "`shell`"),
        ("effect = \"permit\"\nshell = \"ls\"", 6, "`ask-each`"),
        ("effect = \"allow\"\nshell = ls", 7, "quoted"),
        ("shell = \"ls\"", 5, "add effect"),
        ("effect = \"allow\"", 5, "exactly one of"),
        ("effect = \"allow\"\nshell = \"ls\"\nread = \"a\"", 5, "exactly one of"),
        ("effect = \"allow\"\nshell = \"git *\"", 5, "drop the wildcard"),
        ("effect = \"allow\"\nshell = \" \"", 5, "empty"),
        ("effect = \"allow\"\nserver = \"a\"", 5, "add tool"),
        ("effect = \"allow\"\nshell = \"ls\"\nexcept = [\"a\"]", 5, "`except`"),
        ("effect = \"allow\"\nserver = \"a\"\ntool = \"b\"\nargs = { repo = 1 }", 5, "\"/repo\""),
        ("effect = \"deny\"\nread = \"../a\"", 5, "begin it with"),
        ("effect = \"deny\"\nread = 'a\\b'", 5, "separate folders"),
        ("effect = \"deny\"\nread = \"a{b\"", 5, "never closed"),
        ("effect = \"allow\"\nfetch = \"example.com/a\"", 5, "https://"),
        ("effect = \"allow\"\nshell = \"ls\"\nexpires = \"soon\"", 5, "2030-"),
        ("effect = \"allow\"\nshell = \"ls\"\ninvite = \"Nobody\"", 5, "invites list"),
    ] {
        write(
            &person.machine.project.join("r.toml"),
            format!("{}\n[[rule]]\n{mistake}", rule_file(&[("allow", "shell", "make")])),
        );
        person
            .is_not_asked(person.machine.start(&["rules", "import", "r.toml"]))
            .exits(2)
            .says(&format!("line {line}:"))
            .says(fix);
    }
    assert!(person.machine.rules().is_empty());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let laptop = Machine::default();
    let text = "\u{feff}# mine\r\n[[rule]]\r\neffect = \"deny\" # no\r\nserver = \"é\"\r\ntool = \"*\"\r\nexcept = [\"a\",]\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        write(&laptop.project.join("r.toml"), bytes);
        assert_eq!(laptop.verdict(&["--rules", "r.toml"], &["--server", "é", "--tool", "b"]), "deny");
    }
}

#[test]
fn export_then_import_gives_the_same_rules() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let sandbox = Machine::sandbox(&person.invite(&[]));
    let args = r#"{"n":18446744073709551615,"z":null}"#;
    person.answers_with(
        json!({ "answer": "always", "breadth": "exact" }),
        laptop.ask(&["--server", "*", "--tool", "a\u{202e}*", "--args", args]),
    );
    person.answers_with(
        json!({ "answer": "always", "breadth": "exact", "reach": "invite", "life": "hour" }),
        sandbox.ask(&["--write", "~x/[a]*"]),
    );
    for call in [
        ["--fetch", "https://a.example/b?c"],
        ["--shell", "make 'a b' '*'"],
        ["--shell", "sudo make"],
        ["--shell", "make docs > $LOG"],
    ] {
        person.answers_with(json!({ "answer": "always", "breadth": "exact" }), laptop.ask(&call));
    }
    person.answers("always", laptop.ask_shell("curl https://b.example && rm x")).exits(0);
    person.answers("session", laptop.ask(&["--shell", "make once", "--session", "s"])).exits(0);
    laptop
        .run(&[
            "rules", "add", "deny", "--server", "crm", "--tool", "*", "--except", "get_*", "--arg", "/n=5", "--note",
            "no",
        ])
        .exits(0);

    let exported = laptop.run(&["rules", "export"]).exits(0).out;
    assert!(!exported.contains("make once") && !exported.contains('\u{202e}'));
    let mut other = Console::start();
    other.import(&exported);
    let described =
        |machine: &Machine| machine.rules().iter().map(|rule| rule["description"].clone()).collect::<Vec<_>>();
    assert_eq!((described(&other.machine).len(), described(&other.machine)), (10, described(&laptop)));
    write(&laptop.project.join("again.toml"), exported);
    person.is_not_asked(laptop.start(&["rules", "import", "again.toml"])).exits(0).says("already there");
}

#[test]
fn loosening_asks_and_tightening_does_not() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    person.is_not_asked(laptop.start(&["rules", "add", "deny", "--shell", "git push"])).exits(0);
    let request = person.answers_with(
        json!({ "answer": "deny" }),
        laptop.start(&["rules", "add", "allow", "--shell", "rm", "--expires", "1h"]),
    );
    assert!(
        ["shell = \"rm\"", "expires"].iter().all(|shown| request["args"]["change"].as_str().unwrap().contains(shown))
    );
    let id = laptop.rules()[0]["id"].as_str().unwrap().to_owned();
    person.answers("deny", laptop.start(&["rules", "remove", &id])).exits(1);
    assert_eq!(laptop.rules().len(), 1);
    laptop
        .run(&["rules", "check", "--shell", "make && git push"])
        .exits(0)
        .says(&format!("deny  rule {id}"))
        .says("runs make (everyday work: no rule covers it)");
}

#[test]
fn a_rule_on_trial_is_recorded_and_decides_nothing() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let on_trial = |effect, words| rule_file(&[(effect, "shell", words)]) + "trial = true\n";
    person.import(
        &[rule_file(&[("allow", "shell", "make")]), on_trial("deny", "make docs"), on_trial("allow", "cargo run")]
            .concat(),
    );
    person.is_not_asked(laptop.ask_shell("make docs")).exits(0);
    person.answers("deny", laptop.ask_shell("cargo run")).exits(1);
    let history =
        laptop.history(|entries| entries.len() == 2 && entries.iter().all(|entry| entry["trials"][0].is_object()));
    let mut outcomes: Vec<_> =
        history.iter().map(|entry| format!("{} {}", entry["outcome"], entry["trials"][0]["would"])).collect();
    outcomes.sort();
    assert_eq!(outcomes, [r#""allowed" "deny""#, r#""denied" "allow""#]);
}

#[test]
fn history_suggests_rules_and_shows_what_a_file_would_have_changed() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    for line in
        ["cargo test a", "cargo test b", "cargo test c", "make deploy", "make deploy", "make deploy", "make docs"]
    {
        person.answers("once", laptop.ask_shell(line)).exits(0);
    }
    person.answers("deny", laptop.ask_shell("make deploy")).exits(1);
    let suggested = laptop.run(&["rules", "suggest", "--json"]).exits(0).json_lines();
    assert_eq!(
        (suggested.len(), &suggested[0]["activity"], &suggested[0]["times_allowed"]),
        (1, &json!("everyday"), &json!(4))
    );

    let file = laptop.run(&["rules", "suggest"]).exits(0).out + &rule_file(&[("deny", "shell", "make docs")]);
    write(&laptop.project.join("r.toml"), file);
    let changed = laptop
        .run(&["rules", "check", "--history", "--rules", "r.toml", "--json"])
        .exits(0)
        .says("4 of 8")
        .json_lines();
    assert_eq!(
        changed.iter().map(|call| call["would"].as_str().unwrap()).collect::<Vec<_>>(),
        ["allow", "allow", "allow", "deny"]
    );
}
