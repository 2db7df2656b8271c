//! What must work in each of the three engines.

use countersign_tests::agents::Manner;
use countersign_tests::assert_has;
use countersign_tests::browser::{Browser, Engine};
use countersign_tests::claude::{bash, step};
use countersign_tests::isolation::isolated;
use countersign_tests::phone_app::{APP, OTHER_PAGE, Scene, Surroundings};
use countersign_tests::world::{Machine, write};
use serde_json::json;

use super::review;

/// Each stored key's algorithm, and whether a script could export it.
const STORED_KEYS: &str = "
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const store = await done(indexedDB.open('countersign /app/'));
    const { keys } = await done(store.transaction('device').objectStore('device').get('this'));
    store.close();
    return [keys.signing, keys.allowing, keys.opening.under ?? keys.opening].map((key) => [key.algorithm.name, key.extractable]);";

/// Pairs, turns the computer off, and answers a real agent.
fn answers_with_the_computer_off(engine: Engine) -> (Browser, Surroundings, Machine) {
    let mut scene = Scene::start(engine);
    scene.phone.sees("Answer your agents from here");
    scene.phone.assert_accessible();
    scene.pair();
    assert!(scene.phone.run("return innerWidth").as_u64().unwrap() < 450);
    let opening = if engine == Engine::WebKit { "AES-GCM" } else { "X25519" };
    assert_eq!(scene.phone.run(STORED_KEYS), json!([["Ed25519", false], ["Ed25519", false], [opening, false]]));

    let Scene { phone, mut around, person, mut sandbox } = scene;
    sandbox.home = sandbox.user_folder().join(".countersign");
    sandbox.gate_claude(&[]);
    person.quit();
    let file = sandbox.project.join("prices.txt");
    write(&file, "shipping 5\nwrapping 2\n");
    let steps = [
        step("Bash", json!({ "command": "touch shipped && echo '<b>done</b>'", "description": "Mark it as shipped" })),
        step("Read", json!({ "file_path": file })),
        step("Edit", json!({ "file_path": file, "old_string": "shipping 5", "new_string": "shipping 0" })),
        bash("git status"),
    ];
    let turn = sandbox.agent_in(Manner::Headless, "claude", &steps, &[]);

    // The keys and the request outlast the app, which starts again with neither its host nor the relay.
    phone.sees("touch shipped");
    phone.until("return navigator.serviceWorker.controller !== null");
    around.order(json!({ "manner": "down", "hang_up": true }));
    phone.open(APP);
    phone.sees("Offline");
    let shown = review(&phone, "touch shipped && echo '<b>done</b>'");
    assert_has(&shown, "Mark it as shipped");
    assert_has(&shown, "Cloud agents");
    phone.tap("Allow once");
    phone.sees("“Allow once” is not sent yet");
    phone.photograph(&format!("offline-{engine:?}"));
    phone.assert_accessible();
    assert!(!sandbox.project.join("shipped").exists());
    around.order(json!({ "manner": "honest" }));
    phone.open(APP);
    phone.sees("Allowed on this phone");

    review(&phone, "prices.txt");
    let lines =
        "return ['removed', 'added'].map((kind) => document.querySelector(`[data-kind=${kind}] .text`).textContent)";
    assert_eq!(phone.run(lines), json!(["shipping 5", "shipping 0"]));
    phone.tap("Add a note");
    phone.type_in("Shipping is never free");
    phone.photograph(&format!("diff-{engine:?}"));
    phone.assert_accessible();
    phone.tap("Deny");
    let told = turn.told();
    assert_has(&told[0], "<b>done</b>");
    assert_has(&told[2], "Shipping is never free");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "shipping 5\nwrapping 2\n");
    phone.sees("Denied on this phone");
    (phone, around, sandbox)
}

fn stops_then_loses_its_key(phone: &Browser, sandbox: &Machine) {
    let waiting = sandbox.ask_shell("make deploy");
    phone.sees("make deploy");
    phone.run("document.querySelector('.back')?.click()");
    phone.tap("Stop everything");
    phone.tap("Stop now");
    assert_has(&phone.sees("Your sandboxes are stopped"), "only once a computer is connected");
    waiting.end().exits(1).says("Stop everything");
    sandbox.ask_shell("git status").end().exits(1).says("Stop everything");
    phone.open(APP);
    phone.sees("Your sandboxes are stopped");

    phone.open(OTHER_PAGE);
    phone.run("await new Promise((resolve) => (indexedDB.deleteDatabase('countersign /app/').onsuccess = resolve))");
    phone.open(APP);
    assert!(!phone.sees("This phone has lost its key").contains("make deploy"));
}

#[test]
fn a_phone_answers_in_chromium() {
    isolated(|| {
        let (phone, _around, sandbox) = answers_with_the_computer_off(Engine::Chromium);
        stops_then_loses_its_key(&phone, &sandbox);
    });
}

#[test]
fn a_phone_answers_in_webkit() {
    isolated(|| {
        let (phone, _around, sandbox) = answers_with_the_computer_off(Engine::WebKit);
        stops_then_loses_its_key(&phone, &sandbox);
    });
}

#[test]
fn a_phone_answers_in_firefox_and_is_rung_while_the_app_is_closed() {
    const NOTICES: &str = "(await (await navigator.serviceWorker.getRegistration('/app/')).getNotifications())";
    let wait_for_push = |phone: &Browser| {
        phone.tap("Settings");
        phone.sees("Notifications\nOn");
        phone.open(OTHER_PAGE);
    };
    isolated(|| {
        let (phone, mut around, sandbox) = answers_with_the_computer_off(Engine::Firefox);
        phone.sees("Turn on notifications");
        phone.command("permissions", json!({ "descriptor": { "name": "notifications" }, "state": "granted" }));
        phone.tap("Turn on notifications");
        wait_for_push(&phone);

        // The push service forgets the subscription. The relay finds out, and the app renews it at its next start.
        let subscriptions = around.order(json!({ "expire": true }))["subscriptions"].as_u64().unwrap();
        let unheard = sandbox.ask_shell("make clean");
        around.counts("expired", 1);
        phone.open(APP);
        review(&phone, "make clean");
        phone.tap("Deny");
        unheard.end().exits(1);
        around.counts("subscriptions", subscriptions + 1);
        wait_for_push(&phone);

        let call = sandbox.ask_shell("make release");
        phone.until(&format!("return {NOTICES}.map((one) => one.body).join() === 'An agent is waiting for you.'"));
        phone.open(APP);
        review(&phone, "make release");
        phone.until(&format!("return {NOTICES}.length === 0"));
        phone.tap("Allow once");
        call.end().exits(0);
        stops_then_loses_its_key(&phone, &sandbox);
    });
}
