//! The inbox, with no store, clock or network: each test gives it events and reads its writes and effects.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin, Session};
use countersign_core::change::Change;
use countersign_core::id::{CallId, InviteId, Nonce, RuleId};
use countersign_core::keys::{Keys, Purpose, Seed};
use countersign_core::message::{self, Choice, Outcome, Pass, Request, ToApprover};
use countersign_core::part::Part;
use countersign_core::policy::{Device, Invite, Route, Unattended};
use countersign_core::rule::{self, NamePattern, Rule, Subject};
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_core::to_raw_json;
use countersign_core::turn::{Ending, Finished};
use countersign_inbox::conversations::State;
use countersign_inbox::queue::Queue;
use countersign_inbox::{Answer, Effect, Event, Identity, Inbox, Now, Past, Rejected, Stored};

const INVITE: InviteId = InviteId([1; 8]);
const WAIT: Duration = Duration::from_secs(60);

fn keys(seed: u8) -> Keys {
    Keys::new(&Seed([seed; 32].into()))
}

struct Host {
    inbox: Inbox,
    now: Now,
    has_room: bool,
}

impl Host {
    fn new() -> Self {
        let (device, now) = (keys(0).public(), Now::new(Timestamp(1_000_000), Duration::ZERO));
        let identity = Identity { keys: Arc::new(keys(0)), person: device.id, local_invite: None };
        let mut host =
            Self { inbox: Inbox::new(identity, Stored::default(), now, &mut rand::rng()), now, has_room: true };
        let (name, keys, route) = ("Cloud".into(), keys(1).public(), Route::Url(String::new()));
        host.change(Change::PutDevice(Device {
            keys: device,
            name: "Laptop".into(),
            admission: None,
            joined_through: None,
        }));
        host.change(Change::PutInvite(Invite {
            id: INVITE,
            name,
            keys,
            route,
            expires: None,
            unattended: None,
            is_for_joining: false,
            phone_app: None,
        }));
        host
    }

    /// What goes out, in order: `rules` for new rule sets, and each decision's outcome.
    fn run(&mut self, event: Event) -> Result<Vec<&'static str>, Rejected> {
        let step = self.inbox.step(event, self.now, &mut rand::rng())?;
        let effects = match self.has_room || step.writes().is_empty() {
            true => self.inbox.stored(step),
            false => self.inbox.not_stored(step, "the disk is full").unwrap_or_default(),
        };
        let mut sent = Vec::new();
        for effect in effects {
            match effect {
                Effect::Publish(..) => sent.push("rules"),
                Effect::Decide(decision, _) => sent.push(decision.outcome.word()),
                Effect::Finished(_) => sent.push("finished"),
                Effect::LookUp(arrival) => sent.extend(self.run(Event::Arrived(arrival, Past::default()))?),
                Effect::Then(next) => sent.extend(self.run(next)?),
                _ => {}
            }
        }
        Ok(sent)
    }

    fn change(&mut self, change: Change) -> Vec<&'static str> {
        self.run(Event::Change(vec![change])).unwrap()
    }

    fn request(&self, tool: &str) -> Request {
        Request {
            id: CallId::random(&mut rand::rng()),
            call: Call { action: Action::Tool { name: tool.into() }, args: Arguments::default() },
            parts: vec![Part::Tool(tool.into())],
            origin: Origin::of("agent"),
            sight: Default::default(),
            made: self.now.time,
            expires: self.now.time + WAIT,
        }
    }

    fn hear(&mut self, sandbox: u8, invite: u8, letter: impl FnOnce(Pass) -> ToApprover) -> Vec<&'static str> {
        let letter = letter(Pass::new(INVITE, &keys(invite), keys(sandbox).public()));
        let signed = Signed::new(&keys(sandbox), Purpose::Letter { to: keys(0).id() }, &letter);
        self.run(Event::Letter { signed, route: Route::Url(String::new()), age: Duration::ZERO }).unwrap()
    }

    fn ask(&mut self, request: &Request) -> Vec<&'static str> {
        self.hear(2, 1, |pass| ToApprover::Request { pass, request: to_raw_json(request), sent: request.made })
    }

    fn report(&mut self, sandbox: u8, request: &Request) {
        let events = vec![to_raw_json(&message::Event::Call(Box::new(request.record(Outcome::Cancelled))))];
        self.hear(sandbox, 1, |pass| ToApprover::Events { pass, events, after: 0 });
    }

    fn answer(&mut self, request: &Request, choice: Choice) -> Result<Vec<&'static str>, Rejected> {
        self.run(Event::Answer { id: request.id, answer: choice.into(), midnight: None })
    }

    fn wait(&mut self, time: Duration) {
        self.now = Now::new(self.now.time + time, self.now.uptime + time);
        self.run(Event::Tick).unwrap();
    }

    fn shown(&self) -> usize {
        self.inbox.shown(self.now).len()
    }
}

#[test]
fn a_remembered_answer_sends_its_rule_first_and_settles_what_the_rule_covers() {
    let mut host = Host::new();
    let [first, alike, other] = ["deploy", "deploy", "pay"].map(|tool| host.request(tool));
    for request in [&first, &alike, &other] {
        assert!(host.ask(request).is_empty());
    }
    assert_eq!(host.answer(&first, Choice::Always).unwrap(), ["rules", "allowed", "allowed"]);
    assert_eq!(host.shown(), 1);
    assert_eq!(host.answer(&alike, Choice::Deny), Err(Rejected::NotWaiting));
}

#[test]
fn what_cannot_be_stored_is_not_sent_and_changes_nothing() {
    let mut host = Host::new();
    let (waiting, late) = (host.request("deploy"), host.request("pay"));
    host.ask(&waiting);
    host.has_room = false;
    assert!(host.answer(&waiting, Choice::Always).unwrap().is_empty());
    assert_eq!((host.shown(), host.inbox.policy().rules.len()), (1, 0));
    assert_eq!(host.ask(&late), ["failed"]);
    host.wait(WAIT);
    assert_eq!(host.shown(), 0);
}

#[test]
fn a_repeated_request_is_shown_once_and_gets_the_same_answer_until_its_own_gate_reports() {
    let mut host = Host::new();
    let request = host.request("deploy");
    host.ask(&request);
    host.ask(&request);
    host.report(3, &request);
    assert_eq!(host.shown(), 1);
    host.answer(&request, Choice::Deny).unwrap();
    host.report(3, &request);
    assert_eq!(host.ask(&request), ["denied"]);
    host.report(2, &request);
    assert_eq!(host.inbox.unconfirmed_answers(host.now).count(), 0);
}

#[test]
fn a_letter_with_no_good_pass_has_no_effect() {
    let mut host = Host::new();
    let request = host.request("deploy");
    let sent = host.hear(2, 9, |pass| ToApprover::Request { pass, request: to_raw_json(&request), sent: request.made });
    assert_eq!((sent.len(), host.shown(), host.inbox.notice()), (0, 0, None));
}

#[test]
fn a_change_that_decides_a_waiting_request_closes_it() {
    for (change, outcome) in [
        (Change::Stop(Nonce([0; 16])), "denied"),
        (Change::RevokeInvite(INVITE), "failed"),
        (Change::SetUnattended { invite: INVITE, unattended: Some(Unattended::Refuse) }, "denied"),
    ] {
        let mut host = Host::new();
        host.ask(&host.request("deploy"));
        assert_eq!(host.change(change), ["rules", outcome]);
        assert_eq!(host.shown(), 0);
    }
}

#[test]
fn a_yes_to_a_missed_request_fits_one_retry_within_a_day() {
    for (pause, sent) in [(WAIT, vec!["allowed"]), (Duration::from_secs(25 * 3600), vec![])] {
        let mut host = Host::new();
        let missed = host.request("deploy");
        host.ask(&missed);
        assert_eq!(host.inbox.next_due(host.now), Some(WAIT));
        host.wait(WAIT);
        assert_eq!(host.answer(&missed, Choice::Once), Err(Rejected::NotWaiting));
        host.run(Event::AllowOnRetry(missed.id)).unwrap();
        host.wait(pause);
        assert!(host.ask(&host.request("pay")).is_empty());
        assert_eq!(host.ask(&host.request("deploy")), sent);
        assert!(host.ask(&host.request("deploy")).is_empty());
    }
}

#[test]
fn a_flood_goes_quiet_until_there_is_a_pause() {
    let mut host = Host::new();
    for _ in 0..25 {
        host.ask(&host.request("deploy"));
    }
    assert_eq!(host.inbox.shown(host.now).iter().filter(|waiting| waiting.is_quiet).count(), 5);
    host.wait(Duration::from_secs(301));
    host.ask(&host.request("deploy"));
    assert!(!host.inbox.shown(host.now)[0].is_quiet);
}

#[test]
fn at_the_limit_on_rules_an_answer_can_still_forbid_but_no_longer_allow_for_good() {
    let mut host = Host::new();
    let rule = |number: u64| {
        let subject = Subject::AgentTool(NamePattern::literal(&number.to_string()));
        Change::AddRule(Box::new(Rule::new(RuleId(number.to_be_bytes()), rule::Effect::Allow, subject)))
    };
    host.run(Event::Change((0..100_000).map(rule).collect())).unwrap();
    let request = host.request("deploy");
    host.ask(&request);
    assert!(matches!(host.answer(&request, Choice::Always), Err(Rejected::BadInput(why)) if why.contains("100,000")));
    let answer = Answer { remember_denial: true, ..Choice::Deny.into() };
    assert_eq!(host.run(Event::Answer { id: request.id, answer, midnight: None }).unwrap(), ["rules", "denied"]);
}

#[test]
fn no_part_lets_a_rule_answer_a_plan_and_one_that_is_on_show_in_its_terminal_opens_the_dialog_only_later() {
    let (mut host, mut queue) = (Host::new(), Queue::default());
    let allow = Rule::new(RuleId([1; 8]), rule::Effect::Allow, Subject::AgentTool(NamePattern::any()));
    host.change(Change::AddRule(Box::new(allow)));
    let mut plan = host.request("deploy");
    (plan.call.action, plan.sight.is_watched) = (Action::Plan { plan: "Deploy".into() }, true);
    assert!(host.ask(&plan).is_empty());
    for has_dialog in [false, false, true] {
        queue.update(host.inbox.shown(host.now));
        assert_eq!((host.shown(), queue.position().is_some()), (1, has_dialog));
        host.wait(Duration::from_secs(15));
    }
    assert_eq!(
        host.change(Change::SetUnattended { invite: INVITE, unattended: Some(Unattended::Allow) }),
        ["rules", "denied"]
    );
}

#[test]
fn the_end_of_a_turn_counts_once_and_is_not_undone_by_the_history_that_it_overtook() {
    let mut host = Host::new();
    let mut call = host.request("deploy");
    call.origin.session = Some(Session { id: "one".into(), generation: 0 });
    host.wait(Duration::from_secs(10));
    let message = "Deployed, with PASSWORD=FAKE-hunter2".into();
    let finished = Finished::new(CallId([1; 16]), host.now.time, call.origin.clone(), Ending::Done, message);
    assert_eq!(host.hear(2, 1, |pass| ToApprover::Finished { pass, finished: to_raw_json(&finished) }), ["finished"]);
    let history =
        [message::Event::Call(Box::new(call.record(Outcome::Cancelled))), message::Event::Finished(Box::new(finished))];
    let events = history.iter().map(to_raw_json).collect();
    assert!(host.hear(2, 1, |pass| ToApprover::Events { pass, events, after: 0 }).is_empty());
    let listed = host.inbox.conversations(host.now).remove(0);
    assert_eq!((listed.state, listed.message.as_deref()), (State::Finished, Some("Deployed, with PASSWORD=•••")));
    assert_eq!(host.inbox.unseen_conversations().len(), 1);

    call.made = host.now.time + Duration::from_secs(1);
    host.report(2, &call);
    assert_eq!(
        (host.inbox.conversations(host.now)[0].state, host.inbox.unseen_conversations()),
        (State::Working, vec![])
    );
    host.wait(Duration::from_secs(3600));
    assert_eq!(host.inbox.conversations(host.now)[0].state, State::Idle);
    host.wait(Duration::from_secs(15 * 24 * 3600));
    assert!(host.inbox.conversations(host.now).is_empty());
}
