//! What a request points out: its risks, and the parts of a command that need the answer.

use countersign_tests::console::Console;
use serde_json::json;

#[test]
fn the_risky_is_named_and_the_ordinary_is_not() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    for (call, risks) in [
        (&["--shell", "make test"][..], json!([])),
        (&["--shell", "git commit -m 'remove the delete button'"], json!([])),
        (&["--shell", "curl https://example.com/a"], json!([])),
        (&["--shell", "make && rm -r drafts"], json!(["deletes"])),
        (&["--shell", "kubectl delete pod web"], json!(["deletes"])),
        (&["--shell", "git push --force"], json!(["deletes", "sends_data_out"])),
        (&["--shell", "curl -d @notes https://example.com"], json!(["sends_data_out"])),
        (&["--shell", "sudo cp a /opt/b"], json!(["leaves_project", "runs_as_root"])),
        (&["--fetch", "https://example.com/app.js?v=2"], json!([])),
        (&["--fetch", "https://example.com/search?q=borrow+checker&page=3"], json!([])),
        (&["--fetch", "https://example.com/p?to=ann@example.com"], json!(["sends_data_out"])),
        (
            &["--fetch", "https://example.com/p?d=dGhlIHF1YXJ0ZXIncyBmaWd1cmVzLCB3aGljaCBhcmUgcHJpdmF0ZQ"],
            json!(["sends_data_out"]),
        ),
        (&["--write", "src/a.rs"], json!([])),
        (&["--write", "../elsewhere"], json!(["leaves_project"])),
        (&["--server", "crm", "--tool", "deleteContact"], json!(["deletes", "first_use"])),
        (&["--server", "crm", "--tool", "search"], json!([])),
    ] {
        assert_eq!(person.answers_with(json!({ "answer": "once" }), laptop.ask(call))["risks"], risks, "{call:?}");
    }
}

#[test]
fn a_command_shows_which_part_needs_the_answer() {
    let mut person = Console::start();
    person.import("[[rule]]\neffect = 'allow'\nshell = 'cargo test'");
    let call = person.machine.ask_shell("cargo test && ./deploy.sh > out.log");
    let mut parts = person.answers_with(json!({ "answer": "deny" }), call)["parts"].as_array().unwrap().clone();
    parts.sort_by_key(|part| part["text"].to_string());
    let expected = [("runs ./deploy.sh", true), ("runs cargo test", false), ("writes out.log", true)];
    assert_eq!(parts, expected.map(|(text, needs_answer)| json!({ "text": text, "needs_answer": needs_answer })));
}

#[test]
fn a_server_is_new_until_one_of_its_calls_has_run() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    for (answer, risks) in [("deny", json!(["first_use"])), ("once", json!(["first_use"])), ("once", json!([]))] {
        assert_eq!(person.answers_with(json!({ "answer": answer }), laptop.ask_tool("crm", "search"))["risks"], risks);
    }
}
