//! A wrong clock neither extends an approval nor breaks ordinary use.
//!
//! Here the approver's is off, which is the same to a sandbox and a relay as their own being off the other way.

use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::id::RuleId;
use countersign_core::rule::{Effect, ExactLine, Rule, Subject};
use countersign_tests::impostor::Impostor;
use countersign_tests::mailroom::Person;
use countersign_tests::world::{Machine, Relay};
use countersign_tests::{assert_has, eventually};
use countersign_wire::protocol::InviteListing;

const HOUR: Option<Duration> = Some(Duration::from_secs(3_600));

/// An approver whose clock is `days` ahead, with rules that each last so long by it, and a new sandbox.
fn set_up(days: i64, rules: &[(Effect, &str, Option<Duration>)]) -> (Relay, Impostor, Machine) {
    let relay = Relay::start();
    let mut approver = Impostor::start(&relay.url);
    approver.clock_ahead_ms = days * 86_400_000;
    let add = |&(effect, line, life): &(Effect, &str, Option<Duration>)| {
        let mut rule = Rule::new(RuleId::random(&mut rand::rng()), effect, Subject::Line(ExactLine::plain(line)));
        rule.scope.expires = life.map(|life| approver.now() + life);
        Change::AddRule(Box::new(rule))
    };
    let rules = approver.change(rules.iter().map(add).collect());
    approver.publish(&rules);
    let sandbox = Machine::sandbox(&approver.token);
    (relay, approver, sandbox)
}

#[test]
fn a_call_is_asked_and_answered_however_far_apart_the_clocks_are() {
    for days in [-400, 400] {
        let (_relay, mut approver, sandbox) = set_up(days, &[(Effect::Allow, "make lint", None)]);
        let call = sandbox.ask_shell("make docs");
        let (request, asker) = approver.request();
        approver.send(&approver.yes(&request, asker), &approver.wire.keys, asker);
        call.end().exits(0);
    }
}

#[test]
fn an_allow_ends_on_time_in_a_sandbox_that_is_behind() {
    let rules = [(Effect::Allow, "make docs", Some(Duration::from_secs(3))), (Effect::Allow, "make lint", HOUR)];
    let (_relay, _approver, sandbox) = set_up(400, &rules);
    sandbox.ask_shell("make lint").end().exits(0);
    let call = || sandbox.ask(&["--shell", "make docs", "--timeout", "1s"]).end();
    eventually("the rule to end", || Some(call()).filter(|ended| ended.code != Some(0))).exits(3);
    sandbox.ask_shell("make lint").end().exits(0);
}

#[test]
fn a_deny_does_not_end_early_in_a_sandbox_that_is_ahead() {
    let rules =
        [(Effect::Allow, "make lint", None), (Effect::Allow, "make docs", None), (Effect::Deny, "make docs", HOUR)];
    let (_relay, _approver, sandbox) = set_up(-2, &rules);
    sandbox.ask_shell("make lint").end().exits(0);
    sandbox.ask_shell("make docs").end().exits(1);
}

#[test]
fn a_relay_is_told_only_how_long_an_invite_lasts_and_ends_it_then() {
    let (relay, person) = (Relay::start(), Person::random());
    let invite = person.invite(&relay.url);
    let mut sandbox = invite.sandbox(&relay.url);
    person.device(&relay.url).list(&InviteListing { expires_in_ms: Some(300), ..invite.listing }, b"rules").unwrap();
    assert_has(&sandbox.wait_for(|_| false).unwrap_err().to_string(), "expired");
}
