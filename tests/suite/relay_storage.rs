//! What a relay promises about what it stores. Every test runs on SQLite and on PostgreSQL.

use countersign_tests::console::Console;
use countersign_tests::impostor::new_keys;
use countersign_tests::mailroom::Person;
use countersign_tests::postgres::Postgres;
use countersign_tests::world::{Machine, Relay};
use countersign_tests::{assert_has, eventually};
use countersign_wire::protocol::{InviteListing, ToRelay};

/// Starts a relay with these options, on the database under test.
type Start<'a> = &'a dyn Fn(&[&str]) -> Relay;

macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&super::Relay::with) })*
        }
        mod postgres {
            $(#[test] fn $test() {
                let database = super::Postgres::start();
                super::$test(&|options| super::Relay::with(&[&["--database", &database.url()], options].concat()));
            })*
        }
    };
}

on_both_databases!(
    a_call_is_asked_and_answered,
    mail_comes_whole_and_in_order_until_it_is_acknowledged,
    nobody_reads_or_removes_anothers_mail,
    older_rules_and_revoked_invites_do_not_come_back,
    the_defaults_admit_a_burst_of_a_thousand,
    a_full_invite_holds_up_nobody_else,
    a_device_that_is_off_or_revoked_holds_up_no_call,
    old_mail_is_removed,
);

fn a_call_is_asked_and_answered(start: Start) {
    let mut relay = start(&[]);
    let (mut person, token) = Console::behind(&relay);
    let sandbox = Machine::sandbox(&token);
    let call = sandbox.ask_shell("make docs");
    let request = person.request();
    relay.restart();
    person.answer(&request, "once");
    call.end().exits(0);
}

fn mail_comes_whole_and_in_order_until_it_is_acknowledged(start: Start) {
    let (mut relay, person) = (start(&[]), Person::random());
    let mut sandbox = person.invite(&relay.url).sandbox(&relay.url);
    let size = |index: usize| [0, 1, 4_096, 4_097, 300_000][index % 5] + usize::from(index == 42) * (3 << 20);
    let letters: Vec<Vec<u8>> =
        (0..70).map(|index| (0..size(index)).map(|at| (at % 251 + index) as u8).collect()).collect();
    letters.iter().for_each(|letter| sandbox.post(person.id(), letter));
    letters.iter().for_each(|_| sandbox.reply().unwrap());

    relay.restart();
    let mut device = person.device(&relay.url);
    let (numbers, read): (Vec<_>, Vec<_>) = letters.iter().map(|_| device.numbered_mail()).unzip();
    assert!(read == letters);
    device.acknowledge(numbers[39], new_keys().id());

    relay.restart();
    let mut device = person.device(&relay.url);
    assert!(letters[40..].iter().all(|letter| device.mail() == *letter));
}

fn nobody_reads_or_removes_anothers_mail(start: Start) {
    let (relay, ada, bob, keys) = (start(&[]), Person::random(), Person::random(), new_keys());
    let (adas, bobs) = (ada.invite(&relay.url), bob.invite(&relay.url));
    ada.device(&relay.url).store(keys.id(), "for the sandbox").unwrap();
    adas.sandbox(&relay.url).store(ada.id(), "for Ada").unwrap();

    // Another sandbox of the same invite, and the same key under another person's.
    for (person, invite, keys) in [(&ada, &adas, new_keys()), (&bob, &bobs, keys.clone())] {
        person.device(&relay.url).store(keys.id(), "its own").unwrap();
        let mut other = invite.enter(&relay.url, keys).unwrap();
        assert_eq!(other.mail(), b"its own");
        other.acknowledge(i64::MAX, person.id());
    }
    bobs.sandbox(&relay.url).store(ada.id(), "from a stranger").unwrap_err();
    let mut stranger = bob.device(&relay.url);
    stranger.acknowledge(i64::MAX, keys.id());
    stranger.list(&InviteListing { revoked: true, ..adas.listing.clone() }, b"").unwrap();

    ada.device(&relay.url).store(keys.id(), "the last").unwrap();
    let mut sandbox = adas.enter(&relay.url, keys).unwrap();
    assert_eq!([sandbox.mail(), sandbox.mail()], [&b"for the sandbox"[..], b"the last"]);
    assert_eq!(ada.device(&relay.url).mail(), b"for Ada");
}

fn older_rules_and_revoked_invites_do_not_come_back(start: Start) {
    let (relay, person) = (start(&[]), Person::random());
    let (invite, mut device) = (person.invite(&relay.url), person.device(&relay.url));
    let mut newer = invite.listing.clone();
    newer.version.lengths.insert(person.id(), 2);
    device.list(&newer, b"newer").unwrap();
    assert_eq!(device.list(&invite.listing, b"older").unwrap_err(), "outdated");
    let mut sandbox = invite.sandbox(&relay.url);
    assert_eq!(sandbox.rules(), b"newer");

    device.list(&InviteListing { revoked: true, ..newer.clone() }, b"").unwrap();
    assert_has(&sandbox.wait_for(|_| false).unwrap_err().to_string(), "revoked");
    device.list(&newer, b"newer").unwrap();
    assert_has(&invite.enter(&relay.url, new_keys()).err().unwrap().to_string(), "revoked");
}

fn the_defaults_admit_a_burst_of_a_thousand(start: Start) {
    let (relay, person) = (start(&[]), Person::random());
    let mut sandbox = person.invite(&relay.url).sandbox(&relay.url);
    // A copy of each request for each of three devices.
    (0..3_000).for_each(|_| sandbox.post(person.id(), &[0; 2_000]));
    (0..3_000).for_each(|_| sandbox.reply().unwrap());
}

fn a_full_invite_holds_up_nobody_else(start: Start) {
    for [of_invite, two, of_person, three] in
        [["--invite-letters", "2", "--person-letters", "3"], ["--invite-storage", "2KiB", "--person-storage", "3KiB"]]
    {
        let (mut relay, ada, bob) = (start(&[of_invite, two, of_person, three]), Person::random(), Person::random());
        let (first, second, letter) = (ada.invite(&relay.url), ada.invite(&relay.url), [0; 1_024]);
        (0..2).for_each(|_| first.sandbox(&relay.url).store(ada.id(), letter).unwrap());
        relay.restart();
        let (mut full, mut other) = (first.sandbox(&relay.url), second.sandbox(&relay.url));
        assert_has(&full.store(ada.id(), letter).unwrap_err(), of_invite);
        other.store(ada.id(), letter).unwrap();
        assert_has(&other.store(ada.id(), letter).unwrap_err(), of_person);
        bob.invite(&relay.url).sandbox(&relay.url).store(bob.id(), letter).unwrap();

        let mut device = ada.device(&relay.url);
        let (first_letter, _) = device.numbered_mail();
        device.acknowledge(first_letter, full.keys.id());
        full.store(ada.id(), letter).unwrap();
    }
}

fn a_device_that_is_off_or_revoked_holds_up_no_call(start: Start) {
    let (relay, ada, spare) =
        (start(&["--invite-letters", "4", "--keep-mail", "3m"]), Person::random(), new_keys().id());
    let (mut sandbox, mut laptop) = (ada.invite(&relay.url).sandbox(&relay.url), ada.device(&relay.url));
    let mut list = |device, revoked| {
        laptop.send(&ToRelay::PutDevice { tag: 0, device, revoked }, &[]);
        laptop.reply().unwrap();
    };
    [ada.id(), spare].into_iter().for_each(|device| list(device, false));
    for _ in 0..5 {
        eventually("room", || sandbox.store(spare, "history").ok());
    }
    list(spare, true);
    (0..4).for_each(|_| sandbox.store(ada.id(), "ask").unwrap());
    // No other device is left to have had this mail.
    assert_has(&sandbox.store(ada.id(), "ask").unwrap_err(), "--invite-letters");
}

fn old_mail_is_removed(start: Start) {
    let (mut relay, person) = (start(&["--keep-mail", "1s"]), Person::random());
    person.invite(&relay.url).sandbox(&relay.url).store(person.id(), "old").unwrap();
    eventually("the removal", || relay.process().err().contains("old_mail_removed").then_some(()));
    relay.options.truncate(relay.options.len() - 2);
    relay.restart();
    let mut device = person.device(&relay.url);
    device.post(person.id(), b"new");
    assert_eq!(device.mail(), b"new");
}
