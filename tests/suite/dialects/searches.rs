//! The agents' own search tools, in a project that has a secret file.

use countersign_tests::console::Console;
use countersign_tests::world::{rule_file, write};
use serde_json::json;

use super::assert_outcomes;

fn in_a_project_with_secrets() -> Console {
    let person = Console::start();
    for (file, text) in [(".gitignore", ".env"), (".env", "TOKEN=1"), ("src/a.js", "TOKEN"), ("hr/pay.txt", "salary")] {
        write(&person.machine.project.join(file), text);
    }
    person
}

#[test]
fn a_search_asks_only_if_it_would_print_from_a_secret_file() {
    let mut person = in_a_project_with_secrets();
    let forged = json!([]);
    let table = [
        ("runs", "claude", "Grep", json!({ "pattern": "TOKEN" })),
        ("runs", "claude", "Grep", json!({ "pattern": "TOKEN", "glob": "*.{js,ts}" })),
        ("runs", "claude", "Grep", json!({ "pattern": "basket", "glob": "*" })),
        ("runs", "claude", "Glob", json!({ "pattern": "**/.env" })),
        ("asks", "claude", "Grep", json!({ "pattern": "TOKEN", "glob": ".env" })),
        ("asks", "claude", "Grep", json!({ "pattern": ".", "glob": "*.js,.e*" })),
        ("asks", "claude", "Grep", json!({ "pattern": "TOKEN", "glob": "*", "_search": forged })),
        ("runs", "gemini", "grep_search", json!({ "pattern": "TOKEN" })),
        ("asks", "gemini", "grep_search", json!({ "pattern": "TOKEN", "no_ignore": true })),
        ("asks", "gemini", "grep_search", json!({ "pattern": "TOKEN", "include_pattern": "**/.env" })),
        ("runs", "gemini", "read_many_files", json!({ "include": ["src/**", "**/*.md"] })),
        ("asks", "gemini", "read_many_files", json!({ "include": ["src/**", ".e*"] })),
        ("asks", "gemini", "read_many_files", json!({ "include": [".env"] })),
        ("asks", "qwen", "grep_search", json!({ "pattern": "token", "glob": ".env" })),
        ("asks", "opencode", "grep", json!({ "pattern": "TOKEN", "include": "*.env" })),
        ("asks", "copilot", "rg", json!({ "pattern": "TOKEN", "paths": ["src", "."], "glob": ".env" })),
        ("asks", "cursor", "Grep", json!({ "pattern": "TOKEN", "glob": ".env" })),
        ("runs", "hermes", "search_files", json!({ "pattern": "basket" })),
        ("runs", "hermes", "search_files", json!({ "pattern": "*", "target": "files" })),
        ("asks", "hermes", "search_files", json!({ "pattern": "TOKEN", "file_glob": ".env" })),
    ];
    assert_outcomes(&mut person, &table);
}

#[test]
fn a_search_does_not_print_from_a_denied_file_unasked() {
    let mut person = in_a_project_with_secrets();
    person.import(&rule_file(&[("deny", "read", "hr/**")]));
    let table = [
        ("asks", "claude", "Grep", json!({ "pattern": "salary" })),
        ("runs", "claude", "Grep", json!({ "pattern": "salary", "glob": "*.js" })),
        ("runs", "claude", "Grep", json!({ "pattern": "basket" })),
        ("refused", "claude", "Grep", json!({ "pattern": "salary", "path": "hr" })),
    ];
    assert_outcomes(&mut person, &table);
}

#[test]
fn history_keeps_what_a_search_would_read() {
    let mut person = in_a_project_with_secrets();
    assert_outcomes(&mut person, &[("asks", "claude", "Grep", json!({ "pattern": "TOKEN", "glob": ".env" }))]);
    let laptop = person.machine.clone();
    laptop.history(|calls| calls.len() == 1);
    let file = laptop.path("new.toml");
    write(&file, rule_file(&[("allow", "read", ".env")]));
    laptop.run(&["rules", "check", "--history", "--rules", file.to_str().unwrap()]).exits(0).says("1 of 1");
}
