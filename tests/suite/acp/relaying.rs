use countersign_tests::acp::{Wire, request};
use countersign_tests::console::Console;
use countersign_tests::world::Machine;
use countersign_tests::{assert_has, eventually};
use serde_json::json;

use super::{permission, shell};

#[test]
fn every_other_message_passes_byte_for_byte_while_a_call_waits() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    wire.agent_says(permission("s1", shell("make deploy")));
    console.request();
    for line in [
        r#"{"id":18446744073709551616, "method":"_vendor/x","params":{"_meta":{"n":1.10}},"jsonrpc":"2.0"}"#,
        r#"{"method":"session/update","params":{"sessionId":"s1","update":{"content":{"text":"half \ud83d"}}}}"#,
        r#"[{"id":7,"result":{}},{"id":8,"error":{"code":1,"message":"no"}}]"#,
    ] {
        wire.agent_says(line);
        assert_eq!(eventually("the line", || wire.editor.try_line()).trim_end(), line);
        wire.editor.says(line);
        assert_eq!(wire.agent_hears_line(), line);
    }
    wire.agent_says("\u{feff}{\"method\":\r\"_windows\"}\r\n");
    assert_eq!(eventually("the line", || wire.editor.try_line()), "{\"method\": \"_windows\"}\n");
}

#[test]
fn a_call_that_could_be_read_in_two_ways_never_reaches_the_editor() {
    let console = Console::start();
    let mut wire = Wire::open(&console.machine);
    let reading =
        |fields: &str| format!(r#"{{"id":1,"method":"fs/read_text_file","params":{{"sessionId":"s1",{fields}}}}}"#);
    let harmless = format!(r#""path":{}"#, json!(console.machine.project.join("a")));
    let huge = format!(r#"{harmless},"more":"{}""#, "a".repeat(17 << 20));
    for (line, cause) in [
        (reading(&format!(r#""path":"/etc/shadow",{harmless}"#)), "duplicate key"),
        (reading(&format!(r#"{harmless},"Path":"/etc/shadow""#)), "spelt in another way"),
        (reading(r#""path":"a""#), "must be absolute"),
        (reading(r#""path":7"#), "is not as ACP has it"),
        (reading(&huge), "16 MiB"),
        (r#"{"id":1,"method":"_x","method":"terminal/create"}"#.into(), "is repeated"),
        (r#"{"id":1,"method":"terminal/create","params":[]}"#.into(), "sessionId"),
    ] {
        wire.agent_says(line);
        assert_has(wire.agent_hears()["error"]["message"].as_str().unwrap(), cause);
    }
    for unanswerable in
        ["Loaded cached credentials.", r#"{"method":"terminal/create","params":{"command":"x"}}"#, "[[]]"]
    {
        wire.agent_says(unanswerable);
    }
    wire.editor_heard_nothing();

    wire.editor.says(request(9, "session/new", json!({ "cwd": "/", "mcpServers": {} })));
    assert_has(&wire.editor.hears().to_string(), "is not a list");
}

#[test]
fn the_front_ends_with_either_side_and_withdraws_what_waits() {
    let mut console = Console::start();
    let mut wire = Wire::open(&console.machine);
    wire.agent_says(permission("s1", shell("make deploy")));
    let asked = console.request();
    wire.editor.process.child.stdin.take();
    wire.editor.process.end().exits(0);
    console.expect_closed(&asked);

    let machine = Machine::default();
    machine
        .run(&["acp", "--", "sh", "-c", r#"echo '{"method":"_bye"}'; echo oops >&2; exit 7"#])
        .exits(7)
        .says("_bye")
        .says("oops");
    machine.run(&["acp", "--", "./no-such-agent"]).exits(2).says("cannot start the agent ./no-such-agent");
    machine.run(&["acp"]).exits(2).says("COMMAND");
}

#[test]
fn on_a_terminal_the_agent_runs_by_itself_so_that_it_can_sign_in() {
    let (machine, program) = (Machine::default(), countersign_tests::binary("countersign"));
    let sign_in = "[ -t 1 ] && echo 'Open https://example.com/login'; read -r code; exit \"$code\"";
    let mut terminal = machine.on_a_terminal(&[program.to_str().unwrap(), "acp", "--", "sh", "-c", sign_in]);
    let mut agent = countersign_tests::process::Running::start(&mut terminal);
    agent.type_line("7");
    agent.end().exits(7).says("Open https://example.com/login");
}
