//! Several relay processes on one PostgreSQL.

use std::sync::atomic::{AtomicBool, Ordering};

use countersign_tests::console::Console;
use countersign_tests::mailroom::Person;
use countersign_tests::postgres::Postgres;
use countersign_tests::traffic::Traffic;
use countersign_tests::world::{Machine, Relay};
use countersign_tests::{assert_has, eventually};
use countersign_wire::protocol::{FromRelay, InviteListing, ToRelay};

fn nodes<const N: usize>(database: &Postgres, options: &[&str]) -> [Relay; N] {
    std::array::from_fn(|_| Relay::with(&[&["--database", &database.url()], options].concat()))
}

fn wait_for_readiness(node: &Relay, status: u16) {
    eventually("the node's readiness to change", || (node.get("/readyz", &[]).0 == status).then_some(()));
}

#[test]
fn nodes_wake_each_other_and_an_answer_never_overtakes_its_rule() {
    let (database, person) = (Postgres::start(), Person::random());
    let [near, far] = nodes(&database, &[]);
    let invite = person.invite(&near.url);
    let (mut device, mut sandbox) = (person.device(&near.url), invite.sandbox(&far.url));
    assert_eq!(sandbox.rules(), b"rules");
    for round in 0..20 {
        sandbox.post(person.id(), &[round]);
        assert_eq!(device.mail(), [round]);
        device.send(&ToRelay::PutInvite { tag: 0, invite: invite.listing.clone() }, b"rule");
        device.post(sandbox.keys.id(), b"answer");
        let mut next = || sandbox.wait_for(|frame| matches!(frame, FromRelay::Rules { .. } | FromRelay::Mail { .. }));
        assert_eq!([next().unwrap(), next().unwrap()], [&b"rule"[..], b"answer"]);
    }
    device.list(&InviteListing { revoked: true, ..invite.listing }, b"").unwrap();
    assert_has(&sandbox.wait_for(|_| false).unwrap_err().to_string(), "revoked");
}

#[test]
fn a_nodes_own_letters_never_overtake_those_of_another() {
    const EACH: i64 = 300;
    let (database, person) = (Postgres::start(), Person::random());
    let nodes: [_; 2] = nodes(&database, &[]);
    let (invite, mut device) = (person.invite(&nodes[0].url), person.device(&nodes[0].url));
    std::thread::scope(|scope| {
        for node in &nodes {
            scope.spawn(|| {
                let mut sandbox = invite.sandbox(&node.url);
                (0..EACH).for_each(|_| sandbox.store(person.id(), b"letter").unwrap());
            });
        }
        (1..=2 * EACH).for_each(|number| assert_eq!(device.numbered_mail().0, number));
    });
}

#[test]
fn nodes_share_one_limit_on_storage() {
    let (database, person) = (Postgres::start(), Person::random());
    let nodes: [_; 2] = nodes(&database, &["--invite-letters", "150"]);
    let invite = person.invite(&nodes[0].url);
    let mut sandboxes = nodes.each_ref().map(|node| invite.sandbox(&node.url));
    (0..200).for_each(|index| sandboxes[index % 2].post(person.id(), b"letter"));
    assert_eq!((0..200).filter(|index| sandboxes[index % 2].reply().is_ok()).count(), 150);
}

#[test]
fn nothing_is_lost_when_a_node_and_the_database_die_under_load() {
    let mut database = Postgres::start();
    let [mut doomed, second, third] = nodes(&database, &[]);
    let (mut person, token) = Console::behind(&second);
    let sandbox = Machine::sandbox(&token);
    let mut traffic = Traffic::connect(&[&doomed.url, &second.url, &third.url], 4, 10);
    let mut calls = Vec::new();
    let mut call = || calls.push(sandbox.ask_shell(&format!("make part-{}", calls.len())));

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // Bounded, so that a failure below ends the test.
        let rounds = (0..240).take_while(|_| !is_over.load(Ordering::Relaxed));
        scope.spawn(|| rounds.for_each(|_| traffic.ask(50, 200)));
        let carries_traffic = |node: &Relay| {
            let before = node.metric("letters_stored_total");
            eventually("traffic", || (node.metric("letters_stored_total") > before).then_some(()));
        };
        call();
        let early = person.request();
        carries_traffic(&doomed);
        doomed.kill();
        call();
        database.crash();
        wait_for_readiness(&second, 503);
        assert_eq!(second.get("/healthz", &[]).0, 200);
        call();
        person.answer(&early, "once");
        database.resume();
        wait_for_readiness(&second, 200);
        is_over.store(true, Ordering::Relaxed);
    });

    traffic.ask(100, 200);
    assert!(traffic.round_trips().len() > 100);
    for _ in 0..2 {
        let request = person.request();
        person.answer(&request, "once");
    }
    calls.into_iter().for_each(|call| drop(call.end().exits(0)));
    assert_eq!(person.try_next("request"), None);
}

#[test]
fn a_relay_leaves_connections_to_the_database_that_have_gone_silent() {
    let database = Postgres::start();
    let [relay] = nodes(&database, &[]);
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    person.answers("once", sandbox.ask_shell("make before")).exits(0);
    database.go_silent();
    person.answers("once", sandbox.ask_shell("make after")).exits(0);
}

#[test]
fn a_relay_is_not_ready_while_its_database_only_reads_and_recovers_afterwards() {
    let mut database = Postgres::start();
    let [mut relay] = nodes(&database, &[]);
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    person.answers("once", sandbox.ask_shell("make before")).exits(0);

    database.set_read_only(true);
    database.crash();
    database.resume();
    let call = sandbox.ask_shell("make meanwhile");
    eventually("a refused write", || relay.process().err().contains("read-only").then_some(()));
    assert_eq!(relay.get("/readyz", &[]).0, 503);

    database.set_read_only(false);
    wait_for_readiness(&relay, 200);
    person.answers("once", call).exits(0);
}

#[test]
fn a_database_that_is_not_there_is_named_without_its_password() {
    let machine = Machine::default();
    let url = format!("postgres:///relay?user=relay&password=hunter2&host={}", machine.path("nowhere").display());
    let ended = machine.run(&["relay", "--listen", "127.0.0.1:0", "--database", &url]).exits(1).says("PostgreSQL");
    assert!(!ended.err.contains("hunter2"));
}
