//! The MCP gate among the protocol's own clients, servers and conformance suite.

use std::collections::BTreeMap;
use std::fs;

use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::mcp_client::{Client, Front, GREETING, listening_url, tool_rules};
use countersign_tests::mcp_server::{Server, Upstream};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, files_in};
use countersign_tests::{assert_has, binary, eventually, rig, tool};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
enum Sdk {
    TypeScript1,
    TypeScript2,
    Python,
}

fn script(package: &str) -> String {
    tool(&format!("mcp/node_modules/@modelcontextprotocol/{package}/dist/index.js")).display().to_string()
}

/// The reference server over HTTP. The network is the test's own, so the port is free.
fn everything(machine: &Machine, transport: &str, port: u16) -> Running {
    let mut command = machine.program("node");
    let server = Running::start(command.args([&script("server-everything"), transport]).env("PORT", port.to_string()));
    eventually("the server", || server.err().contains("on port").then_some(()));
    server
}

fn listening_gate(machine: &Machine, target: &[&str]) -> (Running, String) {
    let gate = machine.start(&[&["mcp", "--name", "crm", "--listen", "127.0.0.1:0"], target].concat());
    let url = listening_url(&gate);
    (gate, url)
}

/// Makes each call through a gate, and gives the first its answer. Returns the listing, then the results.
fn converse(person: &mut Console, sdk: Sdk, front: Front, target: &[&str], calls: Value) -> Vec<Value> {
    println!("{sdk:?} on {front:?} to {target:?}");
    let (machine, mut job) = (person.machine.clone(), json!({ "calls": calls }));
    let gate = (front != Front::Stdio).then(|| listening_gate(&machine, target));
    match &gate {
        Some((_, url)) => job["url"] = url.replace("/mcp", if front == Front::Sse { "/sse" } else { "/mcp" }).into(),
        None => {
            job["command"] =
                [&[binary("countersign").to_str().unwrap(), "mcp", "--name", "crm"], target].concat().into()
        }
    }
    job["sdk"] = if matches!(sdk, Sdk::TypeScript1) { 1 } else { 2 }.into();
    let (program, args) = match sdk {
        Sdk::Python => (tool("python/bin/python"), vec![rig("mcp/sdk_client.py")]),
        _ => ("node".into(), vec![rig("mcp/sdk-client.mjs"), tool("mcp")]),
    };
    let client = Running::start(machine.program(program).args(args).arg(job.to_string()));
    person.answers("once", client).exits(0).json_lines()
}

#[test]
fn the_official_clients_use_the_filesystem_server_only_as_approved() {
    isolated(|| {
        let mut person = Console::start();
        person.import(&tool_rules(&[("allow", "read_text_file"), ("deny", "move_file")]));
        let (folder, server) = (person.machine.project.clone(), script("server-filesystem"));
        for (sdk, front) in
            [(Sdk::TypeScript1, Front::Stdio), (Sdk::TypeScript2, Front::Http), (Sdk::Python, Front::Stdio)]
        {
            let (path, text) = (folder.join(format!("{sdk:?}.txt")), format!("Grüße from {sdk:?}"));
            let calls = json!([
                { "name": "write_file", "arguments": { "path": path, "content": text } },
                { "name": "move_file", "arguments": { "source": path, "destination": folder.join("moved") } },
                { "name": "read_text_file", "arguments": { "path": path } },
            ]);
            let said = converse(&mut person, sdk, front, &["--", "node", &server, folder.to_str().unwrap()], calls);
            assert!(said[0].to_string().contains("write_file") && !said[0].to_string().contains("move_file"));
            assert_eq!((&said[2]["isError"], &said[3]["text"]), (&json!(true), &json!(text)));
            assert_eq!(fs::read_to_string(path).unwrap(), text);
        }
    });
}

#[test]
fn the_official_clients_reach_remote_servers() {
    isolated(|| {
        let (mut person, stateless) = (Console::start(), Server::start(Upstream::Http));
        person.import(&tool_rules(&[("deny", "get-env")]));
        let _servers = [everything(&person.machine, "streamableHttp", 3001), everything(&person.machine, "sse", 3002)];
        let (streamable, legacy) = ("http://127.0.0.1:3001/mcp", "http://127.0.0.1:3002/sse");
        for (sdk, front, url) in [
            (Sdk::TypeScript1, Front::Http, streamable),
            (Sdk::TypeScript1, Front::Sse, legacy),
            (Sdk::TypeScript2, Front::Stdio, streamable),
            (Sdk::TypeScript2, Front::Stdio, legacy),
            (Sdk::TypeScript2, Front::Stdio, &stateless.url()),
            (Sdk::Python, Front::Http, legacy),
            (Sdk::Python, Front::Http, &stateless.url()),
        ] {
            let calls = json!([{ "name": "echo", "arguments": { "message": "hello" } }, { "name": "get-env", "arguments": {} }]);
            let said = converse(&mut person, sdk, front, &["--url", url], calls);
            assert_has(said[1]["text"].as_str().unwrap(), "hello");
            assert_eq!((&said[1]["isError"], &said[2]["isError"]), (&json!(false), &json!(true)));
        }
        assert_eq!((stateless.calls().len(), stateless.messages("initialize").len()), (2, 0));
    });
}

#[test]
fn a_task_is_gated_when_it_is_made_and_then_relayed() {
    isolated(|| {
        let mut person = Console::start();
        let mut gate = person.machine.command(&["mcp", "--name", "crm", "--", "node", &script("server-everything")]);
        let mut client = Client::of(&mut gate, Front::Stdio, GREETING).greeted();
        let params = json!({ "name": "simulate-research-query", "arguments": { "topic": "otters" }, "task": {} });
        let (id, request) = (client.request("tools/call", params.clone()), person.request());
        person.answer_with(&request, json!({ "answer": "deny", "reason": "not otters again" }));
        assert_has(client.response(id)["error"]["message"].as_str().unwrap(), "not otters again");
        let (id, request) = (client.request("tools/call", params), person.request());
        person.answer(&request, "once");
        let task = client.response(id)["result"]["task"]["taskId"].take();
        assert_has(&client.ask("tasks/result", json!({ "taskId": task }))["result"].to_string(), "otters");
    });
}

/// The status of each check, by scenario.
fn conformance(machine: &Machine, url: &str, revision: &str) -> BTreeMap<String, Vec<String>> {
    let results = tempfile::tempdir().unwrap();
    let mut command = machine.program("node");
    command
        .args([&script("conformance"), "server", "--url", url, "--requirements", revision, "-o"])
        .arg(results.path());
    command.output().unwrap();
    let scenario = |file: std::path::PathBuf| {
        let checks: Vec<Value> = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let folder = file.parent().unwrap().file_name().unwrap().to_str().unwrap();
        // The folder's name ends in a time, with five dashes in it.
        let name = folder.rsplitn(7, '-').last().unwrap().to_owned();
        let judged = checks.iter().filter(|check| check["status"] != "INFO");
        (name, judged.map(|check| format!("{} {}", check["id"], check["status"]).replace('"', "")).collect())
    };
    files_in(results.path()).into_iter().map(scenario).collect()
}

/// The scenarios whose results differ, with both results.
fn differences(machine: &Machine, direct: &str, gated: &str, revision: &str) -> BTreeMap<String, String> {
    let [mut direct, gated] = std::thread::scope(|scope| {
        [direct, gated]
            .map(|url| scope.spawn(move || conformance(machine, url, revision)))
            .map(|run| run.join().unwrap())
    });
    assert!(direct.values().flatten().filter(|check| check.contains("SUCCESS")).count() > 20, "{direct:#?}");
    // Neither server guards against DNS rebinding, and the gate does.
    let rebinding = direct.values_mut().flatten().find(|check| check.contains("host-rebinding-rejected")).unwrap();
    *rebinding = rebinding.replace("FAILURE", "SUCCESS");
    direct.retain(|scenario, checks| gated.get(scenario) != Some(checks));
    direct.iter().map(|(name, checks)| (name.clone(), format!("{checks:?}, gated {:?}", gated.get(name)))).collect()
}

#[test]
fn the_conformance_suite_gives_the_same_results_through_the_gate() {
    isolated(|| {
        let (mut person, stateless) = (Console::start(), Server::start(Upstream::Http));
        person.import(&tool_rules(&[("allow", "*")]));
        stateless.set("capabilities", json!({ "tools": { "listChanged": true } }));
        let _server = everything(&person.machine, "streamableHttp", 3001);
        for (url, revision) in [("http://127.0.0.1:3001/mcp", "2025-11-25"), (&stateless.url(), "2026-07-28")] {
            let (_gate, gated) = listening_gate(&person.machine, &["--url", url]);
            let mut differing = differences(&person.machine, url, &gated, revision);
            // Some scenarios wait less than a second, which a busy machine can miss on either side.
            for _ in 0..2 {
                if !differing.is_empty() {
                    let again = differences(&person.machine, url, &gated, revision);
                    differing.retain(|scenario, _| again.contains_key(scenario));
                }
            }
            assert!(differing.is_empty(), "{revision}: {differing:#?}");
        }
    });
}

#[test]
fn the_gate_passes_the_conformance_suites_scenarios_for_a_client_that_signs_in() {
    isolated(|| {
        let mut person = Console::start();
        person.import(&tool_rules(&[("allow", "*")]));
        let client =
            format!("node {} {}", rig("mcp/conformance-client.mjs").display(), binary("countersign").display());
        let scenarios = "initialize tools_call auth/metadata-default auth/metadata-var1 auth/metadata-var2 auth/metadata-var3 \
                         auth/basic-cimd auth/scope-from-www-authenticate auth/scope-from-scopes-supported \
                         auth/scope-omitted-when-undefined auth/scope-step-up auth/token-endpoint-auth-basic \
                         auth/token-endpoint-auth-post auth/token-endpoint-auth-none auth/pre-registration \
                         auth/2025-03-26-oauth-metadata-backcompat auth/2025-03-26-oauth-endpoint-fallback";
        let failure = |scenario: &str| {
            let mut suite = person.machine.program("node");
            suite.args([&script("conformance"), "client", "--command", &client, "--scenario", scenario]);
            let ended = Running::start(&mut suite).end();
            let said = ended.out + &ended.err;
            let telling = said
                .lines()
                .filter(|line| ["FAILURE", "WARNING", "countersign:", "Error"].iter().any(|mark| line.contains(mark)));
            (ended.code != Some(0)).then(|| format!("{scenario}: {:?}", Vec::from_iter(telling)))
        };
        assert_eq!(Vec::from_iter(scenarios.split(' ').filter_map(failure)), [""; 0]);
    });
}
