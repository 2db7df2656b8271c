//! A relay that lies, a phone that is no longer wanted, and a host that changes the app.

use std::fs;

use base64::Engine as _;
use countersign_core::id::Digest;
use countersign_core::keys::{Keys, PublicKeys};
use countersign_core::message::Pass;
use countersign_core::phone::{Report, ToPhone};
use countersign_core::signed::seal_letter;
use countersign_core::token::Token;
use countersign_tests::assert_has;
use countersign_tests::browser::Engine;
use countersign_tests::impostor::{new_keys, now};
use countersign_tests::isolation::isolated;
use countersign_tests::phone_app::{APP, Scene};
use serde_json::{Value, json};

use super::review;

/// A letter for the phone, from a sandbox whose pass `issuer` has signed, which says that `command` timed out.
fn report(phone: PublicKeys, token: &Token, issuer: &Keys, command: &str) -> Value {
    let record = json!({
        "id": hex::encode(rand::random::<[u8; 16]>()), "at": now(), "outcome": "unanswered",
        "call": { "action": { "shell": { "command": command, "dialect": "bash" } }, "args": {} },
        "origin": { "agent": "claude", "project": { "id": "shop", "root": "/shop" }, "directory": "/shop" },
    });
    let (sandbox, report) = (new_keys(), Report::Closed(serde_json::from_str(&record.to_string()).unwrap()));
    let letter = ToPhone::Report { pass: Pass::new(token.invite, issuer, sandbox.public()), report };
    json!({ "forge": hex::encode(seal_letter(&sandbox, &phone, &letter, &mut rand::rng()).unwrap()) })
}

fn a_relay_cannot_mislead_it(Scene { phone, around, person, sandbox }: &mut Scene) {
    around.order(json!({ "manner": "damages" }));
    let damaged = sandbox.ask_shell("make damaged");
    around.counts("damaged", 1);
    around.order(json!({ "manner": "loses" }));
    person.answers("deny", damaged).exits(1);

    let call = sandbox.ask_shell("make lost");
    assert!(!review(phone, "make lost").contains("make damaged"));
    phone.tap("Allow once");
    around.counts("withheld", 1);
    assert!(!phone.sees("Sending “Allow once”").contains("is sent"));
    // It says that it has the answer, and drops it. The computer's then comes first.
    around.order(json!({ "manner": "pretends", "hang_up": true }));
    assert!(!phone.sees("is sent, and waits for the agent").contains("Allowed"));
    person.answers("deny", call).exits(1);
    assert_has(&phone.sees("Your “Allow once” came second"), "Denied on ");

    let seen = around.order(json!({ "manner": "honest", "replay": true }));
    let keys = serde_json::from_str(&seen["keys"].to_string()).unwrap();
    let token = Token::decode(sandbox.token.as_ref().unwrap()).unwrap();
    around.order(report(keys, &token, &new_keys(), "make forged"));
    around.order(report(keys, &token, &Keys::new(&token.seed), "make genuine"));
    let shown = phone.sees("make genuine");
    assert!(shown.contains("Nothing is waiting") && !shown.contains("make forged"), "{shown}");
}

fn it_takes_an_update_only_whole(Scene { phone, around, .. }: &mut Scene) {
    const NEXT: &str = "the-next-one";
    let (script, worker) = (around.folder.join("app.js"), around.folder.join("worker.js"));
    let version = phone.run("return (await caches.keys())[0].split(' ').pop()").as_str().unwrap().to_owned();
    let digest = || base64::engine::general_purpose::STANDARD.encode(Digest::of(fs::read(&script).unwrap()).0);
    let replace =
        |file, old: &str, new: &str| fs::write(file, fs::read_to_string(file).unwrap().replace(old, new)).unwrap();
    let old_digest = digest();
    phone.until("return navigator.serviceWorker.controller !== null");

    replace(&script, &version, NEXT);
    replace(&worker, &version, NEXT);
    let outcome = phone.run(
        "const { installing } = await (await navigator.serviceWorker.ready).update();
         return new Promise((resolve) => (installing.onstatechange = () => resolve(installing.state)));",
    );
    assert_eq!(outcome, "redundant");
    phone.open(APP);
    phone.tap("Settings");
    phone.sees(&version);

    replace(&worker, &old_digest, &digest());
    phone.open(APP);
    phone.run("window.isOld = true");
    phone.tap("Update");
    phone.until("return !window.isOld");
    phone.sees("make genuine");
    phone.tap("Settings");
    phone.sees(NEXT);
    phone.tap("Back");
    assert_eq!(phone.run("return (await caches.keys()).length"), 1);
}

fn it_loads_nothing_from_elsewhere(Scene { phone, .. }: &mut Scene) {
    let refused = phone.run(
        "const refused = [], elsewhere = 'http://127.0.0.1:8001/app/app.js';
         addEventListener('securitypolicyviolation', (event) => refused.push(event.effectiveDirective));
         for (const tag of ['script', 'img', 'iframe']) document.head.append(Object.assign(document.createElement(tag), { src: elsewhere }));
         await fetch(elsewhere, { mode: 'no-cors' }).catch(() => {});
         while (refused.length < 4) await new Promise((resolve) => setTimeout(resolve, 20));
         return refused.sort();",
    );
    assert_eq!(refused, json!(["connect-src", "frame-src", "img-src", "script-src-elem"]));
}

#[test]
fn a_phone_is_not_misled_by_a_relay_takes_an_update_and_pairs_again_once_revoked() {
    isolated(|| {
        let mut scene = Scene::start(Engine::Chromium);
        // As the camera's own app would open it.
        let code = scene.code();
        scene.phone.open(&code);
        scene.confirm("deny");
        scene.phone.sees("Your computer declined");
        assert_eq!(scene.phone.run("return location.href"), APP);
        scene.paste(&code);
        scene.phone.tap("Pair");
        scene.phone.sees("That code is used up");
        scene.pair();

        a_relay_cannot_mislead_it(&mut scene);
        it_takes_an_update_only_whole(&mut scene);
        it_loads_nothing_from_elsewhere(&mut scene);

        let waiting = scene.sandbox.ask_shell("make secret");
        review(&scene.phone, "make secret");
        let request = scene.person.request();
        scene.person.approve(&["devices", "revoke", "Phone"]).exits(0);
        assert!(!scene.phone.sees("This phone has been revoked").contains("make secret"));
        scene.person.answer(&request, "deny");
        waiting.end().exits(1);
        scene.phone.open(APP);
        scene.phone.sees("This phone has been revoked");

        scene.pair();
        let call = scene.sandbox.ask_shell("make again");
        review(&scene.phone, "make again");
        scene.phone.tap("Allow once");
        call.end().exits(0);
    });
}
