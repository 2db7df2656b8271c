//! `docs/protocol.md` is true: its vectors hold, and a gate that was built from it is served.

use countersign_core::arguments::Arguments;
use countersign_core::device::Admission;
use countersign_core::id::{InviteId, Nonce};
use countersign_core::keys::{Keys, Purpose, Seed};
use countersign_core::log::Logs;
use countersign_core::message::{Binding, Decision, Pass, ToApprover};
use countersign_core::signed::{Signed, open_letter, unseal_letter};
use countersign_core::time::Timestamp;
use countersign_core::to_json;
use countersign_core::token::Token;
use countersign_tests::console::Console;
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, rule_file};
use countersign_tests::{assert_has, http, rig};
use countersign_wire::protocol::{PROTOCOL, Role, ToRelay, encode};
use serde_json::{Value, json};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn bytes(hex: &Value) -> Vec<u8> {
    let pairs = text(hex).as_bytes().chunks(2);
    pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap()).collect()
}

#[test]
fn the_published_vectors_hold() {
    let vectors: Value = serde_json::from_str(include_str!("../../docs/protocol-vectors.json")).unwrap();
    let seed = |name: &str| Seed::from_hex(text(&vectors["keys"][name]["seed"])).unwrap();
    let [device, invite_keys, sandbox] = ["device", "invite", "sandbox"].map(|name| {
        let (keys, wanted) = (Keys::new(&seed(name)), &vectors["keys"][name]);
        assert_eq!(json!(keys.public()), json!({ "id": wanted["id"], "seal": wanted["seal"] }));
        keys
    });

    let token = &vectors["token"];
    let invite: InviteId = text(&token["invite"]).parse().unwrap();
    let (person, relay, rules_floor) =
        (device.id(), text(&token["relay"]).into(), token["rules_floor"].as_u64().unwrap());
    assert_eq!(*Token { person, invite, seed: seed("invite"), rules_floor, relay }.encode(), text(&token["text"]));

    let pass = Pass::new(invite, &invite_keys, sandbox.public());
    assert_eq!(json!(pass), vectors["pass"]);
    assert_eq!(json!(Admission::new(&device, sandbox.id())), vectors["admission"]);
    let nonce: Nonce = text(&vectors["hello"]["nonce"]).parse().unwrap();
    let signed_text = to_json(&("countersign/1", Purpose::RelayHello, countersign_core::id::Digest::of(nonce.0)));
    assert_eq!(signed_text, text(&vectors["hello"]["signed_text"]));
    let (key, signature, role) = (sandbox.id(), sandbox.sign(Purpose::RelayHello, &nonce.0), Role::Sandbox { pass });
    let hello = encode(&ToRelay::Hello { protocol: PROTOCOL, person, key, signature, role }, &[]);
    assert_eq!(hello, text(&vectors["hello"]["frame"]));

    let arguments = Arguments::parse(text(&vectors["arguments"]["given"])).unwrap();
    assert_eq!(arguments.as_str(), text(&vectors["arguments"]["canonical"]));

    let assert_signed = |signed: &Signed, by: &Keys, vector: &Value| {
        let wanted = json!({ "signer": by.id(), "signature": vector["signature"], "json": vector["json"] });
        assert_eq!(json!(signed), wanted);
    };
    let (_, letter) = open_letter::<ToApprover>(&device, &bytes(&vectors["request"]["sealed"])).unwrap().into_parts();
    assert_signed(&Signed::new(&sandbox, Purpose::Letter { to: person }, &letter), &sandbox, &vectors["request"]);
    let ToApprover::Request { request, .. } = letter else { panic!("not a request") };
    let binding = Binding::of(&request, sandbox.id()).unwrap();
    assert_eq!(json!(binding), vectors["binding"]);

    let answer = unseal_letter(&sandbox, &bytes(&vectors["decision"]["sealed"])).unwrap();
    let decision = Decision::check(&answer, &binding, &[device.public()], Timestamp(binding.expires.0 - 1)).unwrap();
    assert_signed(&Signed::new(&device, Purpose::Letter { to: key }, &decision), &device, &vectors["decision"]);

    let entry: Value = serde_json::from_str(text(&vectors["log_entry"]["json"])).unwrap();
    let (changes, at) = (serde_json::from_value(entry["changes"].clone()).unwrap(), entry["at"].as_i64().unwrap());
    let (_, written) = Logs::default().write(&device, changes, Timestamp(at)).entries.remove(0);
    assert_signed(&written, &device, &vectors["log_entry"]);
    assert_eq!(json!(written.digest()), vectors["log_entry"]["digest"]);
}

#[test]
fn a_gate_built_from_the_document_gets_rules_and_an_answer() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("deny", "shell", "git push")]));
    let sandbox = Machine::sandbox(&token);
    let gate = Running::start(sandbox.program("node").arg(rig("protocol-gate.mjs")).arg("make docs"));
    let said = person.answers("once", gate).exits(0).json_lines();
    assert_eq!(said[0][0]["subject"], json!({ "command": { "words": ["git", "push"] } }));
    assert_eq!(said[1]["allowed"]["person"]["choice"], "once");
    person.machine.history(|calls| calls.len() == 1);
}

#[test]
fn a_poll_that_proves_nothing_gets_only_a_refusal() {
    let relay = Relay::start();
    let route = format!("{}/v1/poll", relay.url.replace("ws:", "http:"));
    let collect =
        json!({ "type": "collect", "ticket": "00".repeat(112), "cursor": { "mail": 0, "rules": 0 }, "wait_ms": 0 });
    let enter = json!({ "type": "enter", "nonce": "00".repeat(16) });
    for (body, why) in [
        (String::new(), "cannot be read"),
        ("x".repeat(2_000), "cannot be read"),
        (format!("{collect}\n"), "not this relay's"),
        (format!("{enter}\n\0\0\0\x02{{}}"), "not this relay's"),
        (format!("{enter}\n\0\0\0\x09{{}}"), "cannot be read"),
        (format!("{enter}\n\x7f\0\0\0"), "cannot be read"),
    ] {
        let mut answer = Vec::new();
        let mut stream = http::send("POST", &route, &[], body.as_bytes());
        std::io::Read::read_to_end(&mut stream, &mut answer).unwrap();
        let answer = String::from_utf8_lossy(&answer);
        assert_has(&answer, r#"{"type":"refused","code":"fault""#);
        assert_has(&answer, why);
    }
}
