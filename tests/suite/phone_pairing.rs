//! Pairing a phone, the pages that a relay admits, and where the app comes from.

use countersign_core::keys::Purpose;
use countersign_core::message::ToApprover;
use countersign_core::phone::Code;
use countersign_tests::console::Console;
use countersign_tests::impostor::{Wire, new_keys};
use countersign_tests::phone::{APP, Phone};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, Relay, write};
use countersign_tests::{assert_has, eventually, http};
use countersign_wire::client::ClientIdentity;
use countersign_wire::poll::{Challenge, append};
use countersign_wire::protocol::{PROTOCOL, Role, ToRelay, encode};
use serde_json::json;

#[test]
fn without_a_relay_or_an_app_the_person_is_told_how_to_get_one() {
    let (relay, mut person) = (Relay::start(), Console::start());
    let laptop = person.machine.clone();
    let add = |options: &[&str]| laptop.run(&[&["devices", "add", "--phone"], options].concat());
    add(&[]).exits(1).says("tailscale serve").says("countersign relay");
    person.approve(&["connect", &relay.url]).exits(0);
    // No phone can reach a relay on loopback.
    add(&["--app", "https://app.example"]).exits(1).says("over https");
    for (app, words) in [
        ("http://app.example", "https://HOST/"),
        ("https://app.example/#x", "https://HOST/"),
        ("https://quiet-fox.trycloudflare.com/phone/", "ends its TLS"),
        (&relay.url.replace("ws:", "http:"), "apart from it"),
    ] {
        add(&["--app", app]).exits(2).says(words);
    }
    let shown = add(&["--app", APP]).exits(0).says("█");
    assert!(shown.out.starts_with(&format!("{APP}/#csp1_")), "{}", shown.out);
}

#[test]
fn a_code_admits_one_phone_if_the_person_says_so_and_never_a_computer() {
    let relay = Relay::start();
    let (mut person, _) = Console::behind(&relay);
    let link = person.machine.run(&["devices", "add", "--phone", "--app", APP]).exits(0).out;
    let (code, keys) = (Code::decode(&link).unwrap(), new_keys());
    let pass = code.pass(keys.public());
    let role = Role::Sandbox { pass: pass.clone() };
    let caller = ClientIdentity { address: code.relay.clone(), person: code.person, keys, role };
    let mut computer = Wire::open(caller.clone()).unwrap();
    computer.write(code.computer, &ToApprover::Join { pass, name: "Pocket".into() });
    computer.reply().unwrap();

    let (mut phone, mut wire) = Phone::introduce(&link);
    let request = person.request();
    assert_has(request["summary"].as_str().unwrap(), "Add the phone “Pocket”");
    assert_has(&request.to_string(), APP);
    person.answer(&request, "deny");
    wire.wait_for(|_| false).unwrap_err();
    assert!(phone.connect().is_err() && Wire::open(caller).is_err());

    Phone::pair(&mut person);
    person.approve(&["devices", "rename", "Pocket", "Mine"]).exits(0);
    let devices = person.machine.run(&["devices", "list", "--json"]).exits(0).json_lines();
    assert_eq!((devices.len(), &devices[1]["name"], &devices[1]["kind"]), (2, &json!("Mine"), &json!("phone")));
    // The next is led to the same app.
    assert!(person.machine.run(&["devices", "add", "--phone"]).exits(0).out.starts_with(APP));
}

#[test]
fn a_page_is_admitted_only_from_the_origin_that_was_named_for_that_phone() {
    const OTHER: &str = "http://localhost:2";
    let relay = Relay::start();
    let url = format!("{}/v1/poll", relay.url.replace("ws:", "http:"));
    let status = |route, origin| relay.get(route, &[("origin", origin)]).0;
    assert_eq!(status("/v1/poll", APP), 403);
    let (mut person, _) = Console::behind(&relay);
    let phone = Phone::pair(&mut person);
    for origin in [OTHER, "null", "", "https://localhost:1"] {
        assert_eq!([status("/v1/poll", origin), status("/v1/socket", origin)], [403, 403], "{origin}");
    }
    let preflight = http::request("OPTIONS", &url, &[("origin", APP)], "");
    assert_eq!((preflight.status, preflight.header("access-control-allow-origin")), (204, Some(APP)));

    // Another person of this relay names another origin.
    Console::behind(&relay).0.machine.run(&["devices", "add", "--phone", "--app", OTHER]).exits(0);
    let enter = |origin, role| {
        let Challenge { nonce, .. } = serde_json::from_str(&relay.get("/v1/poll", &[("origin", origin)]).1).unwrap();
        let (key, signature) = (phone.keys.id(), phone.keys.sign(Purpose::RelayHello, &nonce.0));
        let hello = ToRelay::Hello { protocol: PROTOCOL, person: phone.pairing.person, key, signature, role };
        let mut body = encode(&json!({ "type": "enter", "nonce": nonce }), &[]).to_vec();
        append(&mut body, &encode(&hello, &[]));
        let mut response = http::Response::read(http::send("POST", &url, &[("origin", origin)], &body)).unwrap();
        assert_eq!(response.header("access-control-allow-origin"), Some(origin));
        let mut answer = Vec::new();
        std::io::Read::read_to_end(&mut response.body, &mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    };
    assert_has(&enter(APP, Role::Phone), "ticket");
    assert_has(&enter(OTHER, Role::Phone), "not at the address that was named");
    assert_has(&enter(APP, Role::Device { chain: Vec::new(), secret: None }), "not at the address that was named");
}

#[test]
fn the_computer_serves_the_very_files_that_are_exported_and_a_shared_relay_serves_none() {
    let (relay, mut person) = (Relay::start(), Console::start());
    let (laptop, folder) = (person.machine.clone(), person.machine.path("site"));
    for _ in 0..2 {
        laptop.run(&["phone", "export", folder.to_str().unwrap()]).exits(0);
    }
    Running::start(laptop.program("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&folder)).end().exits(0);
    write(&laptop.path("blog/index.html"), "mine");
    laptop.run(&["phone", "export", laptop.path("blog").to_str().unwrap()]).exits(2).says("holds other files");

    let tunnel = eventually("a free port", || {
        let port = rand::random_range(10_000..30_000).to_string();
        let tunnel = format!("http://127.0.0.1:{port}");
        (person.approve(&["connect", &tunnel, "--tunnel", &port]).out.contains("Connected")).then_some(tunnel)
    });
    let link = laptop.run(&["devices", "add", "--phone"]).exits(0).out;
    assert!(link.starts_with(&format!("{tunnel}/phone/#")));
    assert_eq!([relay.get("/phone/", &[]).0, relay.get("/phone/index.html", &[]).0], [404, 404]);

    // On the computer's own relay, it carries for its gates and for sandboxes alike.
    let mut phone = Phone::pair(&mut person);
    let call = Machine::sandbox(&person.invite(&[])).ask_shell("git push");
    let request = phone.request("git push");
    phone.answer(&request, countersign_core::message::Choice::Once);
    call.end().exits(0);
}
