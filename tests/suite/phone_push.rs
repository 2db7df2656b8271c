//! Web Push, against a push service on loopback.

use std::cell::RefCell;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use countersign_core::id::CallId;
use countersign_core::message::Choice;
use countersign_tests::console::Console;
use countersign_tests::eventually;
use countersign_tests::impostor::{Wire, new_keys};
use countersign_tests::mailroom::Person;
use countersign_tests::phone::{APP, Phone, PushService};
use countersign_tests::postgres::Postgres;
use countersign_tests::world::{Machine, Relay};
use countersign_wire::client::ClientIdentity;
use countersign_wire::protocol::{FromRelay, Role, ToRelay};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::Value;

#[test]
fn with_the_laptop_shut_a_request_raises_a_signed_push_with_nothing_in_it() {
    let service = PushService::start();
    let relay = Relay::with(&["--push-service", &service.url]);
    let (mut person, token) = Console::behind(&relay);
    let mut phone = Phone::pair(&mut person);
    let subscribe = |endpoint: String| ToRelay::PutPush { tag: 0, endpoint: Some(endpoint) };
    let unlisted = phone.send(&subscribe(format!("{}/one", PushService::start().url)), &[]).unwrap();
    assert!(matches!(unlisted, FromRelay::Rejected { why, .. } if why.contains("--push-service")));
    phone.store(&subscribe(format!("{}/one", service.url)), &[]);
    let Ok(FromRelay::Push { key, .. }) = phone.send(&ToRelay::GetPush { tag: 0 }, &[]) else { panic!() };
    let (_laptop, sandbox) = (person.quit(), Machine::sandbox(&token));

    let call = sandbox.ask_shell("git push");
    let push = service.wait_for("/one", 1);
    assert_eq!([&push["content-length"], &push["urgency"], &push["ttl"]], ["0", "high", "3600"]);
    let (token, its_key) = push["authorization"].strip_prefix("vapid t=").unwrap().split_once(", k=").unwrap();
    let (decoded, (signed, signature)) =
        (|text: &str| URL_SAFE_NO_PAD.decode(text).unwrap(), token.rsplit_once('.').unwrap());
    UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, decoded(&key))
        .verify(signed.as_bytes(), &decoded(signature))
        .unwrap();
    let claims: Value = serde_json::from_slice(&decoded(signed.split_once('.').unwrap().1)).unwrap();
    assert_eq!((its_key, claims["aud"].as_str(), claims["sub"].as_str()), (&*key, Some(&*service.url), Some(APP)));

    let request = phone.request("git push");
    phone.answer(&request, Choice::Once);
    call.end().exits(0);
    phone.closed(request.request.id);
    // That burst is over, so the next request rings at once.
    let _call = sandbox.ask_shell("npm publish");
    service.wait_for("/one", 2);
}

/// A person with one phone, as a relay sees them. Their sandbox is on another node.
struct Household {
    computer: Wire,
    phone: Wire,
    sandbox: Wire,
}

impl Household {
    fn new([near, far]: &[Relay; 2], endpoint: String) -> Self {
        let (person, keys) = (Person::random(), new_keys());
        let (sandbox, mut computer) = (person.invite(&near.url).sandbox(&far.url), person.device(&near.url));
        computer.send(&ToRelay::PutPhone { tag: 0, phone: keys.id(), origin: APP.into(), revoked: false }, &[]);
        computer.reply().unwrap();
        let caller = ClientIdentity { address: near.url.clone(), person: person.id(), keys, role: Role::Phone };
        let mut household = Self { computer, phone: Wire::open(caller).unwrap(), sandbox };
        household.subscribe(endpoint);
        household
    }

    fn subscribe(&mut self, endpoint: String) {
        self.phone.send(&ToRelay::PutPush { tag: 0, endpoint: Some(endpoint) }, &[]);
        self.phone.reply().unwrap();
    }

    fn write(&mut self, about: u8, rings: bool) {
        // Another node may not have heard of the phone yet.
        let head = ToRelay::SendToPhone { tag: 0, to: self.phone.keys.id(), about: CallId([about; 16]), rings };
        eventually("the letter to be stored", || {
            self.sandbox.send(&head, &[about]);
            self.sandbox.reply().ok()
        });
    }

    fn be_active_for(&mut self, for_ms: u64) {
        self.computer.send(&ToRelay::Active { for_ms }, &[]);
        self.computer.store(new_keys().id(), "after that").unwrap();
    }

    fn endpoint(&mut self) -> Option<String> {
        let held = RefCell::new(None);
        self.phone.send(&ToRelay::GetPush { tag: 0 }, &[]);
        let is_reply = |frame: &FromRelay| {
            let FromRelay::Push { endpoint, .. } = frame else { return false };
            held.replace(endpoint.clone());
            true
        };
        self.phone.wait_for(is_reply).unwrap();
        held.into_inner()
    }
}

#[test]
fn of_several_nodes_one_pushes_once_for_a_burst_and_not_while_the_person_is_at_a_computer() {
    let (service, database) = (PushService::start(), Postgres::start());
    let nodes = [(); 2].map(|()| Relay::with(&["--database", &database.url(), "--push-service", &service.url]));
    let household = |path: &str| Household::new(&nodes, format!("{}{path}", service.url));
    let [mut slow, mut gone, mut moved, mut burst, mut stays, mut leaves, mut answers, mut last] =
        ["/slow", "/gone", "/moved", "/burst", "/stays", "/leaves", "/answers", "/last"].map(household);
    let counts = || ["/burst", "/stays", "/leaves", "/answers", "/followed"].map(|path| service.at(path).len());

    slow.write(0, true);
    service.wait_for("/slow", 1);
    slow.write(1, true);
    assert_eq!([slow.phone.mail(), slow.phone.mail()], [[0], [1]]);
    for active in [&mut stays, &mut leaves, &mut answers] {
        active.be_active_for(60_000);
        active.write(0, true);
    }
    answers.write(0, false);
    gone.write(0, true);
    moved.write(0, true);
    (0..20).for_each(|about| burst.write(about, true));
    service.wait_for("/burst", 1);
    service.wait_for("/moved", 1);
    eventually("the expired subscription to be dropped", || gone.endpoint().is_none().then_some(()));
    // Whatever was due before this one has gone out by the time that it comes.
    burst.write(20, true);
    last.write(0, true);
    service.wait_for("/last", 1);
    assert_eq!(counts(), [1, 0, 0, 0, 0]);

    gone.subscribe(format!("{}/renewed", service.url));
    service.wait_for("/renewed", 1);
    leaves.be_active_for(0);
    service.wait_for("/leaves", 1);
    // A minute passes, with the person still there.
    stays.be_active_for(60_000);
    database.run("UPDATE notices SET stored = stored - 60000");
    service.wait_for("/stays", 1);
    assert_eq!(counts(), [1, 1, 1, 0, 0]);
}
