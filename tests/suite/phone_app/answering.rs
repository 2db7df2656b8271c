//! What the person can read and answer, and what keeps a thumb from answering by mistake.

use countersign_tests::browser::{Browser, Engine};
use countersign_tests::isolation::isolated;
use countersign_tests::phone_app::{APP, Scene};
use countersign_tests::process::Running;
use countersign_tests::world::{Machine, write};
use countersign_tests::{assert_has, binary, eventually};
use serde_json::{Value, json};

use super::review;

/// Opens the request and presses Allow once as soon as it is there. Returns how long the button then stays inert.
const PRESS_AT_ONCE: &str = "
    const frame = () => new Promise(requestAnimationFrame), allow = () => document.querySelector('footer .primary');
    const opened = performance.now();
    allow().click();
    while (allow().textContent !== 'Allow once') await Promise.resolve();
    allow().click();
    while (allow().ariaDisabled === 'true') await frame();
    return performance.now() - opened;";

/// Puts the QR code that the command has drawn in front of Chromium's camera.
fn hold_up(phone: &Browser, drawn: &str) {
    const SCALE: usize = 6;
    const SIDE: usize = 640;
    let mut picture = vec![255; SIDE * SIDE];
    let lines =
        drawn.lines().map(|line| line.replace(|c| !" ▀▄█".contains(c), "")).filter(|line| !line.trim().is_empty());
    for (row, line) in lines.enumerate() {
        for (column, character) in line.chars().enumerate() {
            for (half, _) in ["▀█", "▄█"].iter().enumerate().filter(|(_, inked)| inked.contains(character)) {
                for y in (0..SCALE).map(|y| 48 + (2 * row + half) * SCALE + y) {
                    picture[y * SIDE + 48 + column * SCALE..][..SCALE].fill(0);
                }
            }
        }
    }
    let head = format!("YUV4MPEG2 W{SIDE} H{SIDE} F10:1 Ip A1:1 C420jpeg\nFRAME\n");
    write(&phone.machine.path("camera.y4m"), [head.as_bytes(), &picture, &vec![128; SIDE * SIDE / 2]].concat());
}

/// In light and dark, and on the smallest phone with text twice as large.
#[track_caller]
fn suits_everyone(phone: &Browser, name: &str) {
    let look = |scheme: &str, (width, height): (u32, u32), text: &str| {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        phone.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
        let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 2, "mobile": true });
        phone.devtools("Emulation.setDeviceMetricsOverride", screen);
        phone.run(&format!("document.documentElement.style.fontSize = '{text}'"));
        phone.until("return document.getAnimations().length === 0");
    };
    look("dark", (320, 568), "200%");
    phone.assert_accessible();
    phone.photograph(&format!("{name}-large"));
    look("light", (390, 780), "");
    phone.assert_accessible();
    phone.photograph(name);
    // A change of size makes the buttons wait anew, from the next frame.
    phone.run("for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame)");
}

#[test]
fn a_scanned_phone_needs_its_passkey_to_allow_and_shows_what_was_sent() {
    isolated(|| {
        let mut scene = Scene::start(Engine::Chromium);
        let authenticator = json!({
            "protocol": "ctap2", "transport": "internal", "extensions": ["prf"],
            "hasResidentKey": true, "hasUserVerification": true, "isUserVerified": true,
        });
        let authenticator = scene.phone.command("webauthn/authenticator", authenticator);
        scene.phone.sees("Answer your agents from here");
        scene.phone.photograph("unpaired");
        scene.paste("csp1_mistyped");
        scene.phone.sees("cut short or mistyped");
        hold_up(&scene.phone, &scene.person.machine.run(&["devices", "add", "--phone", "--app", APP]).exits(0).err);
        scene.phone.tap("Scan the code");
        scene.phone.sees("every Allow needs your fingerprint or face");
        suits_everyone(&scene.phone, "naming");
        scene.confirm("once");
        let Scene { phone, person, sandbox, .. } = &mut scene;
        phone.sees("Nothing is waiting");
        phone.tap("Settings");
        phone.sees("Your fingerprint or face");
        suits_everyone(phone, "settings");
        phone.tap("Back");

        // JavaScript would round the first number and shorten the second, and a page would obey the rest.
        let args = r#"{"cents":9007199254740993,"note":"<img src=x> \u202egpj.exe","rate":1.50}"#;
        let mut refund = sandbox.ask(&["--server", "stripe", "--tool", "refund", "--args", args]);
        phone.sees("Review");
        assert!(phone.run(PRESS_AT_ONCE).as_f64().unwrap() >= 700.0);
        let shown = phone.sees("Allow once");
        for wanted in ["9007199254740993", "1.50", "<img src=x>", "202"] {
            assert_has(&shown, wanted);
        }
        assert!(!shown.contains('\u{202e}') && refund.is_running());
        suits_everyone(phone, "request");
        phone.tap("Allow once");
        refund.end().exits(0);
        person.request();

        let ask = || sandbox.ask(&["--session", "s1", "--shell", "npm publish"]);
        let first = ask();
        review(phone, "npm publish");
        phone.tap("Remember…");
        phone.sees("Always allow");
        suits_everyone(phone, "remember");
        phone.tap("Allow for session");
        first.end().exits(0);
        ask().end().exits(0);
        person.request();

        // Its arguments are as large as any can be.
        let input = json!({ "text": format!("first{}last", "x".repeat((16 << 20) - 20)) });
        let large = Running::fed(
            &mut sandbox.command(&["hook", "claude"]),
            sandbox.payload("mcp__notes__save", input).to_string(),
        );
        let shown = review(phone, "notes");
        assert_has(&shown, "characters hidden");
        phone.until("return document.querySelector('.more') !== null");
        assert_eq!(phone.run("return document.querySelector('footer .primary').ariaDisabled"), true.to_string());
        phone.photograph("large");
        phone.tap("Show all of it");
        phone.sees("Page 1 of 1");
        phone.tap("Previous");
        phone.until("return document.querySelector('.whole').textContent.endsWith('xlast')");
        phone.tap("Close");
        phone.tap("Allow once");
        large.end().decides("allow");

        // Last of the allows, since Chromium's authenticator then locks itself for good.
        let uv = format!("webauthn/authenticator/{}/uv", authenticator.as_str().unwrap());
        phone.command(&uv, json!({ "isUserVerified": false }));
        let mut by_a_stranger = sandbox.ask_shell("make deploy");
        review(phone, "make deploy");
        phone.tap("Allow once");
        phone.sees("your fingerprint or face was not confirmed");
        assert!(by_a_stranger.is_running());
        phone.tap("Deny");
        by_a_stranger.end().exits(1);

        sandbox.ask(&["--timeout", "1s", "--shell", "make seed"]).end();
        phone.sees("Missed");
        assert_has(&phone.sees("It ran out of time"), "make seed");
        let _waits =
            (sandbox.ask_shell("git push --force origin main"), sandbox.ask_tool("github", "merge_pull_request"));
        phone.sees("Review 2");
        suits_everyone(phone, "list");
    });
}

#[test]
fn a_phone_answers_a_question_and_a_plan_and_replies_to_a_finished_turn() {
    isolated(|| {
        let mut scene = Scene::start(Engine::Chromium);
        scene.pair();
        let Scene { phone, person, sandbox, .. } = &mut scene;
        let asking = |tool: &str, input: Value| {
            let mut event = sandbox.payload(tool, input);
            event["hook_event_name"] = "PermissionRequest".into();
            sandbox.hook(&event)
        };
        let ending = |message: &str| {
            let (session, cwd) = ("s1", &sandbox.project);
            sandbox.hook(&json!({ "hook_event_name": "Stop", "session_id": session, "cwd": cwd, "last_assistant_message": message }))
        };

        let hook = ending("The tests pass.");
        assert_has(&phone.sees("The tests pass."), "Finished");
        assert_eq!(hook.end().exits(0).out, "");
        person.approve(&["settings", "--replies", "everywhere"]).exits(0);

        let options =
            |labels: &[&str]| Value::from_iter(labels.iter().map(|label| json!({ "label": label, "description": "" })));
        let questions = json!({ "questions": [
            { "question": "Which database?", "header": "Database", "multiSelect": false, "options": options(&["Postgres", "SQLite"]) },
            { "question": "Which checks?", "header": "Checks", "multiSelect": true, "options": options(&["Lint", "Tests", "Audit"]) },
        ] });
        let hook = asking("AskUserQuestion", questions);
        review(phone, "Which database?");
        phone.tap("SQLite");
        phone.tap("Send answer");
        phone.sees("Choose an option for “Checks”");
        phone.tap("Lint");
        phone.tap("Audit");
        suits_everyone(phone, "question");
        phone.tap("Send answer");
        hook.end().says(r#""Which database?":"SQLite""#).says(r#""Which checks?":"Lint, Audit""#);

        let hook = asking("ExitPlanMode", json!({ "plan": "# Move the basket\n1. Migrate" }));
        assert_has(&review(phone, "Move the basket"), "Keep planning");
        phone.tap("Approve plan");
        hook.end().says(r#""behavior":"allow""#);

        let hook = ending("The basket has moved.");
        phone.sees("Review");
        review(phone, "The basket has moved.");
        phone.type_in("Now the docs");
        phone.photograph("reply");
        phone.tap("Send reply");
        hook.end().says("Now the docs");
    });
}

/// Here the computer serves the app that is built into it, and carries the answers to its own gates.
#[test]
fn the_script_for_trying_the_app_pairs_a_browser_and_sends_it_samples() {
    isolated(|| {
        let (phone, laptop) = (Browser::start(Engine::Chromium), Machine::default());
        let mut command = laptop.program(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/try-phone"));
        let mut script = Running::start(command.arg(binary("countersign")));
        let link = |out: String| out.lines().find(|line| line.starts_with("http://localhost:")).map(str::to_owned);
        phone.open(&eventually("the link", || link(script.out())));
        phone.tap("Pair");
        script.type_line("y");
        review(&phone, "fix-checkout");
        phone.tap("Allow once");
        eventually("the answer", || script.out().contains("\"permissionDecision\":\"allow\"").then_some(()));
        drop(script.child.stdin.take());
        script.end().exits(0);
        phone.sees("Offline");
    });
}
