//! The size of the phone's app, and how soon after it is opened it shows what waits.

use std::process::Command;
use std::time::Duration;

use countersign_tests::browser::Engine;
use countersign_tests::eventually;
use countersign_tests::phone_app::{APP, OTHER_PAGE, Scene, Surroundings};
use countersign_tests::throttle::Throttle;
use countersign_tests::world::files_in;
use serde_json::json;

use crate::Times;
use crate::first_call::slow_network_to;

const ROUND_TRIP: Duration = Duration::from_millis(150);
const MEGABITS: u64 = 1;
/// TCP's and TLS's.
const HANDSHAKES: u32 = 2;

/// Notes the first frame that has the call, counted from the start of the navigation.
const WATCH: &str = "
    const look = () => (document.querySelector('.call') ? (window.shownAt = performance.now()) : requestAnimationFrame(look));
    look();";

pub fn run() {
    let around = Surroundings::start();
    let compressed = |file| Command::new("gzip").args(["-9", "-n", "-c"]).arg(file).output().unwrap().stdout.len();
    let bytes: usize = files_in(&around.folder).iter().map(compressed).sum();
    println!("{:<52} {} KB", "the phone's app, every file with gzip", bytes.div_ceil(1000));

    let narrow = Throttle::before(&around.relay().url, MEGABITS).url.replace("ws://", "");
    let mut scene = Scene::through(around, &slow_network_to(narrow, ROUND_TRIP, HANDSHAKES), Engine::Chromium);
    scene.pair();
    let Scene { phone, person, sandbox, .. } = &mut scene;
    phone.until("return navigator.serviceWorker.controller !== null");
    phone.devtools("Page.addScriptToEvaluateOnNewDocument", json!({ "source": WATCH }));
    for (name, slowdown) in
        [("opening it to a waiting request, 150 ms away", 1), ("the same, on a quarter of the processor", 4)]
    {
        phone.devtools("Emulation.setCPUThrottlingRate", json!({ "rate": slowdown }));
        let open = |round| {
            phone.open(OTHER_PAGE);
            let (call, request) = (sandbox.ask_shell(&format!("make target{round}")), person.request());
            phone.devtools("ServiceWorker.enable", json!({}));
            phone.devtools("ServiceWorker.stopAllWorkers", json!({}));
            // For the phone's letter to follow the computer's to the relay.
            std::thread::sleep(2 * ROUND_TRIP);
            phone.open(APP);
            let shown =
                phone.run("while (!window.shownAt) await new Promise((go) => setTimeout(go, 200)); return shownAt");
            person.answer(&request, "once");
            call.end().exits(0);
            eventually("the request to close", || phone.text().contains("Allowed on").then_some(()));
            Duration::from_secs_f64(shown.as_f64().unwrap() / 1000.0)
        };
        Times((0..10).map(open).collect()).print(name, Some(&Times(vec![ROUND_TRIP])));
    }
}
