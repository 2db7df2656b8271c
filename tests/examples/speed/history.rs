//! How fast a call reaches history and a stop reaches a gate, and questions to a history of 1,000,000 entries.

use std::path::PathBuf;
use std::time::Instant;

use countersign_approver::Reader;
use countersign_approver::history::{Facet, Filter, Position};
use countersign_home::{Home, now};
use countersign_tests::console::Console;
use countersign_tests::world::{Machine, Relay, rule_file};
use serde_json::json;

use crate::Times;

const ENTRIES: u64 = 1_000_000;
const PAGE: u32 = 100;
const ROUNDS: usize = 21;
const DAY: i64 = 24 * 3600 * 1000;

/// Names a home to fill once and use again, since filling takes minutes.
const KEPT_HOME: &str = "BENCH_HISTORY_HOME";

fn across_a_relay() {
    let relay = Relay::start();
    let (mut person, token) = Console::behind(&relay);
    person.import(&rule_file(&[("allow", "shell", "make")]));
    let (laptop, sandbox) = (person.machine.clone(), Machine::sandbox(&token));
    let runs = |command: &str| sandbox.command(&["ask", "--shell", command]).output().unwrap().status.success();
    let arrive = |number| {
        let (started, target) = (Instant::now(), format!("goal{number}x"));
        assert!(runs(&format!("make {target}")));
        while laptop.command(&["history", "--search", &target]).output().unwrap().stdout.is_empty() {}
        started.elapsed()
    };
    Times((0..ROUNDS).map(arrive).collect()).print("an allowed call in a sandbox to its entry", None);
    let stop = |_| {
        let (started, stopping) = (Instant::now(), laptop.start(&["stop"]));
        while runs("make") {}
        let took = started.elapsed();
        stopping.end().exits(0);
        person.approve(&["resume"]).exits(0);
        while !runs("make") {}
        took
    };
    Times((0..ROUNDS).map(stop).collect()).print("`stop` to a sandbox's first refusal", None);
}

pub fn run() {
    across_a_relay();
    let mut machine = Machine::default();
    machine.home = std::env::var_os(KEPT_HOME).map_or(machine.home, PathBuf::from);
    if !machine.home.exists() {
        Console::start_on(&machine).kill();
        let started = Instant::now();
        countersign_tests::history::fill(&machine.home, ENTRIES);
        println!("history: stored {ENTRIES} entries in {:.0?}", started.elapsed());
    }
    let home = Home::locate(Some(machine.home.clone())).unwrap();
    println!("history: {} MB", home.approver_folder().join("approver.db").metadata().unwrap().len() / 1_000_000);
    tokio::runtime::Runtime::new().unwrap().block_on(ask(&home));

    time_once("history, the approver starts", || drop(Console::start_on(&machine)));
    time_once("history, verify", || drop(machine.run(&["history", "verify"]).exits(0)));
}

fn time_once(name: &str, work: impl FnOnce()) {
    let started = Instant::now();
    work();
    Times(vec![started.elapsed()]).print(name, None);
}

async fn time(name: &str, work: impl AsyncFn() -> usize) {
    let (mut times, mut found) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let started = Instant::now();
        found = work().await;
        times.push(started.elapsed());
    }
    Times(times).print(&format!("history, {name} ({found})"), None);
}

async fn ask(home: &Home) {
    time("open, first page, chart and filters", async || {
        let reader = Reader::open(home).await.unwrap();
        for facet in Facet::ALL {
            reader.values(facet, 200).await.unwrap();
        }
        reader.days(30).await.unwrap();
        reader.page(&Filter::default(), None, PAGE).await.unwrap().items.len()
    })
    .await;

    let reader = Reader::open(home).await.unwrap();
    let (long_ago, project) = (now().0 - 300 * DAY, "example.com/acme/cart");
    let deep = Some(reader.before_latest(&Filter::default(), 900_000).await.unwrap().unwrap());
    let questions: [(&str, Option<Position>, _); _] = [
        ("a page 900,000 deep", deep, json!({})),
        ("one letter", None, json!({ "text": "c" })),
        ("a common word", None, json!({ "text": "cargo" })),
        ("the same, 900,000 deep", deep, json!({ "text": "cargo" })),
        ("a long common word", None, json!({ "text": "documentation" })),
        ("four words", None, json!({ "text": "git commit refund cart" })),
        ("a rare word", None, json!({ "text": "t1234" })),
        ("a word that is nowhere", None, json!({ "text": "zebra" })),
        ("one day, long ago", None, json!({ "since": long_ago, "until": long_ago + DAY })),
        ("a project", None, json!({ "project": project })),
        ("a session", None, json!({ "session": "s17" })),
        ("three kinds", None, json!({ "kinds": ["denied_by_person", "denied_by_rule", "unanswered"] })),
        (
            "every filter",
            None,
            json!({
                "text": "fails", "until": long_ago, "project": project, "agent": "codex", "server": "github",
                "tool": "create_issue", "kinds": ["allowed_by_person"],
            }),
        ),
        ("common words that never meet", None, json!({ "text": "command file" })),
        ("common filters that never meet", None, json!({ "tool": "read", "kinds": ["allowed_by_rule"] })),
        ("a word and a filter that never meet", None, json!({ "text": "command", "tool": "read" })),
    ];
    for (name, before, filter) in questions {
        let filter: Filter = serde_json::from_value(filter).unwrap();
        time(name, async || reader.page(&filter, before, PAGE).await.unwrap().items.len()).await;
    }
    time("a year's chart", async || reader.days(365).await.unwrap().len()).await;
    time("each rule's last use", async || reader.rule_use().await.unwrap().len()).await;
}
