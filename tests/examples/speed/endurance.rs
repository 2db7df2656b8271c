//! 100,000 calls through each process that stays running, watching its memory and its open files.

use std::io::Write;
use std::time::Instant;

use countersign_tests::acp::{request, response};
use countersign_tests::console::Console;
use countersign_tests::mcp_client::tool_rules;
use countersign_tests::responses::Scene;
use countersign_tests::world::{Machine, Relay, rule_file, write};
use countersign_tests::{assert_has, desktop, eventually, http};
use serde_json::{Value, json};

use crate::rpc::Client;
use crate::{mcp, megabytes};

/// The argument that makes this program an ACP agent.
pub const BE_AN_AGENT: &str = "--acp-agent";
const CALLS: usize = 100_000;
const BATCH: usize = 100;
const LOOKS: [usize; 4] = [10_000, 40_000, 70_000, CALLS];

pub fn run() {
    through_a_relay();
    on_the_desktop();
    through_responses();
}

/// `batch` makes [`BATCH`] calls, with the word that it is given in the last. `laptop` gets them in its history.
fn watch(laptop: &Machine, processes: &[(&str, u32)], mut batch: impl FnMut(&str)) {
    let (mut rows, started) = (vec![String::new(); processes.len()], Instant::now());
    for made in (BATCH..=CALLS).step_by(BATCH) {
        let word = format!("batch{made}x");
        batch(&word);
        if LOOKS.contains(&made) {
            eventually("history", || {
                Some(laptop.run(&["history", "--json", "--search", &word]).out).filter(|out| out.contains(&word))
            });
            for ((_, pid), row) in processes.iter().zip(&mut rows) {
                let files = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
                *row += &format!("{:7.1} MB {files:3} files", megabytes(*pid, "RssAnon"));
            }
        }
    }
    println!("own memory after {LOOKS:?} calls, which took {:.0?}", started.elapsed());
    processes.iter().zip(rows).for_each(|((name, _), row)| println!("  {name:<24}{row}"));
}

/// The person is asked about one call in each batch.
fn through_a_relay() {
    let mut relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&tool_rules(&[("allow", "echo")]));
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let server = std::env::current_exe().unwrap();
    let mut client = Client::greet(mcp::gate(&sandbox).arg("--").arg(server).arg(mcp::SERVE), "echo");
    let processes = [
        ("mcp", client.child.id()),
        ("the link", sandbox.link_id()),
        ("relay", relay.process().child.id()),
        ("console", person.process.child.id()),
    ];
    let mut call = |tool, word: &str| {
        let args = json!({ "title": word, "number": client.sent });
        client.ask("tools/call", json!({ "name": tool, "arguments": args }), "ran echo")
    };
    watch(&laptop, &processes, |word| {
        (1..BATCH).for_each(|_| _ = call("echo", "routine"));
        std::thread::scope(|scope| {
            scope.spawn(|| call("delete", word));
            let request = person.request();
            person.answer(&request, "once");
            person.expect_closed(&request);
        });
    });
}

fn on_the_desktop() {
    let laptop = Machine::default();
    let app = desktop::start(&laptop);
    write(&laptop.project.join("rules.toml"), rule_file(&[("allow", "shell", "make")]));
    desktop::approve(&laptop, &["rules", "import", "rules.toml"]);
    let mut editor =
        Client::start(laptop.command(&["acp", "--"]).arg(std::env::current_exe().unwrap()).arg(BE_AN_AGENT));
    editor.ask("initialize", json!({ "protocolVersion": 1 }), "protocolVersion");
    editor.ask("session/new", json!({ "cwd": laptop.project, "mcpServers": [] }), "sessionId");
    watch(&laptop, &[("acp", editor.child.id()), ("countersign-desktop", app.child.id())], |word| {
        editor.ask(
            "session/prompt",
            json!({ "sessionId": "s", "prompt": [{ "type": "text", "text": word }] }),
            "end_turn",
        );
    });
}

/// For each prompt it asks permission for a batch of commands.
pub fn be_an_agent() {
    let mut heard =
        std::io::stdin().lines().map_while(Result::ok).map(|line| serde_json::from_str::<Value>(&line).unwrap());
    let say = |message: Value| std::io::stdout().write_all((message.to_string() + "\n").as_bytes()).unwrap();
    while let Some(message) = heard.next() {
        for (word, number) in message["params"]["prompt"][0]["text"].as_str().iter().cycle().zip(0..BATCH) {
            let (id, input) = (format!("{word}-{number}"), json!({ "command": format!("make {word} {number}") }));
            let call = json!({ "toolCallId": id, "kind": "execute", "title": "Run", "rawInput": input });
            let options = json!([{ "optionId": "yes", "name": "Yes", "kind": "allow_once" }]);
            say(request(
                id,
                "session/request_permission",
                json!({ "sessionId": "s", "toolCall": call, "options": options }),
            ));
            assert_eq!(heard.next().unwrap()["result"]["outcome"]["optionId"], "yes");
        }
        say(response(&message["id"], json!({ "protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn" })));
    }
}

fn through_responses() {
    let mut scene = Scene::new();
    scene.person.import(&tool_rules(&[("allow", "*")]));
    scene.start_gate("hosted", &[]);
    watch(&scene.machine, &[("responses", scene.gate_id())], |word| {
        let call =
            |number| json!({ "server": "crm", "name": "search", "arguments": json!({ word: number }).to_string() });
        let body = scene.request(json!([Vec::from_iter((0..BATCH).map(call))])).to_string();
        let headers = [("content-type", "application/json"), ("authorization", "Bearer dummy-key")];
        let answer = http::request("POST", &format!("{}/responses", scene.gate_url), &headers, &body);
        assert_has(&std::io::read_to_string(answer.body).unwrap(), "Saw: search ran");
    });
}
