//! Bad input refuses the call and names the cause.

use countersign_core::arguments::MAX_ARGUMENT_BYTES;
use countersign_core::keys::Seed;
use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use serde_json::json;

#[test]
fn bad_arguments_to_ask_exit_2() {
    let mut person = Console::start();
    let with_args = |args| vec!["--server", "s", "--tool", "t", "--args", args];
    for (call, cause) in [
        (with_args(r#"{"to":"ann","to":"eve"}"#), "duplicate key \"to\""),
        (with_args(r#"{"a":"#), "not valid JSON"),
        (with_args("[1]"), "JSON object"),
        (vec!["--server", "s", "--tool", "t", "--args-file", "missing.json"], "missing.json"),
        (vec!["--server", "s"], "--tool"),
        (vec!["--shell", "ls", "--read", "a"], "cannot be used with"),
        (vec!["--shell", ""], "empty"),
        (vec!["--shell", "ls", "--timeout", "soon"], "90s"),
        (vec!["--shell", "ls", "--project", "/no/such/folder"], "not a folder"),
    ] {
        person.is_not_asked(person.machine.ask(&call)).exits(2).says(cause);
    }
}

#[test]
fn a_broken_hook_payload_is_refused() {
    let mut person = Console::start();
    let event = |rest: &str| format!(r#"{{"hook_event_name":"PreToolUse","session_id":"s",{rest}}}"#).into_bytes();
    for (payload, cause) in [
        (Vec::new(), "bad JSON"),
        (b"{\"hook_event_name\":\"PreToolUse\",\"tool_".to_vec(), "bad JSON"),
        (b"[]".to_vec(), "bad JSON"),
        (vec![0xc3, 0x28, 0x7b], "neither UTF-8 nor UTF-16"),
        (event(r#""tool_input":{}"#), "no tool_name"),
        (event(r#""tool_name":"Bash""#), "no tool_input"),
        (event(r#""tool_name":"Bash","tool_input":{"command":7}"#), "no tool_input with any text"),
        (event(r#""tool_name":"Bash","tool_input":{"command":"ls","command":"rm -r x"}"#), "duplicate key"),
        (event(r#""tool_name":"Read","tool_name":"Bash","tool_input":{"command":"ls"}"#), "duplicate key"),
        (br#"{"hook_event_name":"BeforeTool","tool_name":"Bash","tool_input":{}}"#.to_vec(), "not a call"),
    ] {
        person
            .is_not_asked(Running::fed(&mut person.machine.command(&["hook", "claude"]), payload))
            .decides("deny")
            .says(cause);
    }
}

#[test]
fn arguments_work_up_to_16_mib_and_no_further() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let text = "a".repeat(MAX_ARGUMENT_BYTES - r#"{"text":""}"#.len());
    let call = ["--server", "s", "--tool", "t", "--args-file", "args.json"];
    write(&laptop.project.join("args.json"), json!({ "text": text }).to_string());
    let largest = laptop.ask(&call);
    let request = person.request();
    assert!(request["args"]["text"] == text);
    person.answer(&request, "once");
    largest.end().exits(0);
    assert!(laptop.history(|entries| entries.len() == 1)[0]["args"]["text"].as_str().unwrap().contains("not kept"));

    write(&laptop.project.join("args.json"), json!({ "text": text.clone() + "a" }).to_string());
    person.is_not_asked(laptop.ask(&call)).exits(2).says("16 MiB");
    let payload = laptop.payload("Write", json!({ "file_path": "a", "content": text.repeat(2) }));
    person.is_not_asked(laptop.hook(&payload)).decides("deny").says("16 MiB");
}

#[test]
fn an_arguments_file_reads_the_same_however_it_was_saved() {
    let mut person = Console::start();
    let text = "\u{feff}{\r\n  \"name\": \"Zoë\"\r\n}\r\n";
    let (little, big) =
        (text.encode_utf16().flat_map(u16::to_le_bytes), text.encode_utf16().flat_map(u16::to_be_bytes));
    for bytes in [text.as_bytes().to_vec(), little.collect(), big.collect()] {
        write(&person.machine.project.join("args.json"), bytes);
        let _call = person.machine.ask(&["--server", "s", "--tool", "t", "--args-file", "args.json"]);
        assert_eq!(person.request()["args"], json!({ "name": "Zoë" }));
    }
}

#[test]
fn utf16_with_no_mark_is_refused_with_its_cause_and_its_fix() {
    let mut person = Console::start();
    let laptop = person.machine.clone();
    let call = ["--server", "s", "--tool", "t"];
    // Saved this way, the first is valid UTF-8 and the second is not.
    for name in ["Zoe", "Zoë"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let save = |file, text: &str| {
                write(&laptop.project.join(file), text.encode_utf16().flat_map(order).collect::<Vec<_>>());
            };
            save("args.json", &json!({ "name": name }).to_string());
            save("rules.toml", &format!("[[rule]]\neffect = 'deny'\nshell = '{name}'\n"));
            let ask = laptop.ask(&[&call[..], &["--args-file", "args.json"]].concat());
            for command in [ask, laptop.start(&["rules", "import", "rules.toml"])] {
                person.is_not_asked(command).exits(2).says("UTF-16 with no byte-order mark").says("save it as UTF-8");
            }
        }
    }
}

#[test]
fn a_wrong_token_is_refused_with_its_cause() {
    let mut person = Console::start();
    let token = person.invite(&[]);
    let guessed = Token { seed: Seed::random(&mut rand::rng()), ..Token::decode(&token).unwrap() }.encode();
    for (token, code, cause) in [
        ("hello", 2, "not a Countersign token"),
        (&token[..60], 2, "cut short"),
        (&guessed, 3, "does not know this invite"),
    ] {
        let sandbox = Machine::sandbox(token);
        person.is_not_asked(sandbox.ask_shell("make docs")).exits(code).says(cause);
        person
            .is_not_asked(sandbox.hook(&sandbox.payload("Bash", json!({ "command": "make" }))))
            .decides("deny")
            .says(cause);
    }
}

#[test]
fn a_home_takes_only_one_persons_tokens_until_it_is_unpinned() {
    let (mut owner, mut stranger) = (Console::start(), Console::start());
    let sandbox = Machine::sandbox(&owner.invite(&[]));
    sandbox.run(&["install", "claude"]).exits(0);
    let mut hijacked = sandbox.clone();
    hijacked.token = Some(stranger.invite(&[]));
    stranger.is_not_asked(hijacked.ask_shell("make docs")).exits(2).says("another person").says("countersign unpin");
    sandbox.run(&["unpin"]).exits(0);
    stranger.answers("once", hijacked.ask_shell("make docs")).exits(0);
    owner.machine.run(&["unpin"]).exits(1);
}

#[test]
fn with_no_approver_a_call_is_refused_at_once_with_the_way_to_start_one() {
    Machine::default().ask_shell("make docs").end().exits(3).says("countersign-desktop");
    Machine::default().run(&["history"]).exits(1).says("start `countersign-desktop");
    Console::start().kill().ask_shell("make docs").end().exits(3).says("countersign console");
}

#[test]
fn a_line_that_is_no_answer_leaves_the_request_waiting() {
    let mut person = Console::start();
    let call = person.machine.ask_shell("make docs");
    let request = person.request();
    person.process.type_line("yes");
    person.answer(&request, "maybe");
    person.answer_with(&request, json!({ "answer": "always", "raech": "project" }));
    (0..3).for_each(|_| drop(person.next("error")));
    person.answer(&request, "deny");
    call.end().exits(1);
}

#[test]
fn a_home_may_be_deep_and_oddly_named() {
    let mut laptop = Machine::default();
    laptop.home = laptop.path(&format!("it's {}/$home", "long ".repeat(30)));
    let mut person = Console::start_on(&laptop);
    person.answers("once", laptop.ask_shell("make docs")).exits(0);
}

#[test]
fn a_long_time_needs_its_unit() {
    for option in [["invite", "--expires", "30"], ["settings", "--rule-set", "7"], ["settings", "--offline", "15"]] {
        Machine::default().run(&option).exits(2).says("with its unit");
    }
}
