//! The real approver with its real store, and a person in front of it.

use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;

use countersign_approver::history::{Filter, Item};
use countersign_approver::{Approver, Front, Inlet};
use countersign_core::change::Change;
use countersign_core::id::{CallId, RuleId};
use countersign_core::message::{Choice, Outcome};
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, NamePattern, Rule, Subject};
use countersign_home::socket;
use countersign_inbox::{Answer, Waiting};
use countersign_wire::client::ClientIdentity;
use rand::RngExt;
use tokio::runtime::Runtime;

use crate::judge::{Promise, call_of};
use crate::network::{Client, Listener};
use crate::trace;
use crate::world::{self, Happening, Process, World};

/// A timer that is set for longer than this waits for a pulse. It covers the retry of a failed link.
const SOON: Duration = Duration::from_secs(3);

pub struct Device {
    approver: Approver,
    dialled: mpsc::Receiver<(ClientIdentity, Inlet, std::sync::Weak<()>)>,
    /// The requests that the person has noticed since it started.
    noticed: BTreeSet<CallId>,
    next_tick: i64,
    /// A local gate looks for this, to see whether the approver is running.
    _control: socket::Listener,
    runtime: Runtime,
}

pub fn own_relay(device: usize) -> String {
    format!("ws://device-{device}.invalid")
}

impl World {
    pub fn start_device(&mut self, number: usize) {
        if self.devices[number].is_some() {
            return;
        }
        let (process, (dials, dialled)) = (Process::Device(number), mpsc::channel());
        self.note(format_args!("{process:?} starts"));
        let dial = Box::new(move |caller, inlet| -> Box<dyn Send + Sync> {
            let wanted = Arc::new(());
            dials.send((caller, inlet, Arc::downgrade(&wanted))).unwrap();
            Box::new(wanted)
        });
        let (_, has_lived) = self.step(process, |world| {
            let (home, runtime) = (world.home(process), world::runtime());
            let started = Approver::open(&home, Front::Console, |_| async { Ok(own_relay(number)) }, dial);
            let started =
                runtime.block_on(async { started.await.ok().zip(socket::listen(&home.control_socket()).ok()) });
            world.devices[number] = started.map(|(started, _control)| {
                let (approver, noticed) = (started.approver, BTreeSet::new());
                Device { approver, dialled, noticed, next_tick: 0, _control, runtime }
            });
            if world.devices[number].is_none() {
                world.stop_device(number);
            }
        });
        if self.devices[number].is_none() {
            self.plan(self.now + 3_000, Happening::Start(process));
        } else if has_lived {
            self.look_at(number);
            self.wake_soon(process);
        }
    }

    pub fn stop_device(&mut self, number: usize) {
        self.devices[number] = None;
        world::wait_for_databases_to_close(&self.home(Process::Device(number)).approver_folder());
    }

    /// One step of a device. `None` if it is not running.
    pub fn at_device<T>(&mut self, number: usize, work: impl AsyncFnOnce(&Approver) -> T) -> Option<T> {
        self.at_device_then(number, work, |_, _| {})
    }

    /// The judge is told what the person did before it is shown what came of that.
    fn at_device_then<T>(
        &mut self,
        number: usize,
        work: impl AsyncFnOnce(&Approver) -> T,
        tell_judge: impl FnOnce(&mut Self, &T),
    ) -> Option<T> {
        self.bury();
        self.devices[number].as_ref()?;
        let (result, has_lived) = self.step(Process::Device(number), |world| {
            let device = world.devices[number].as_ref().unwrap();
            device.runtime.block_on(work(&device.approver))
        });
        tell_judge(self, &result);
        if has_lived {
            self.look_at(number);
        } else {
            self.look_at_rule_copies();
        }
        Some(result)
    }

    /// Reads from a device, which is no step and so cannot go wrong.
    fn peek<T>(&self, number: usize, read: impl AsyncFnOnce(&Approver) -> T) -> Option<T> {
        let (device, clock) = (self.devices[number].as_ref()?, self.clock(Process::Device(number)));
        Some(
            crate::system::run(clock, crate::system::Fate::Sound, || device.runtime.block_on(read(&device.approver))).0,
        )
    }

    pub fn shown(&self, number: usize) -> Vec<Arc<Waiting>> {
        self.devices[number].as_ref().map_or(Vec::new(), |device| device.approver.snapshots().borrow().waiting.clone())
    }

    pub fn policy(&self, number: usize) -> Option<Policy> {
        self.peek(number, async |approver| approver.with_policy(Policy::clone).await)
    }

    fn history(&self, number: usize) -> Vec<Item> {
        let read = async |approver: &Approver| approver.reader().await?.onward(&Filter::default(), None, 10_000).await;
        self.peek(number, read).unwrap().unwrap()
    }

    pub fn changes_in_history(&self, number: usize) -> Vec<String> {
        let change = |item| if let Item::Call(entry) = item { entry.record.call.args.string("change") } else { None };
        self.history(number).into_iter().filter_map(change).collect()
    }

    /// The calls that a device's history has as allowed.
    pub fn allowed_in_history(&self, number: usize) -> Vec<usize> {
        let allowed = |item| match item {
            Item::Call(entry) if matches!(entry.record.outcome, Outcome::Allowed(_)) => call_of(&entry.record.origin),
            _ => None,
        };
        self.history(number).into_iter().filter_map(allowed).collect()
    }

    fn look_at(&mut self, number: usize) {
        let (process, device) = (Process::Device(number), self.devices[number].as_ref().unwrap());
        let wants_tick = pin!(device.approver.tick_wanted()).poll(&mut Context::from_waker(Waker::noop())).is_ready();
        for (caller, inlet, wanted) in Vec::from_iter(device.dialled.try_iter()) {
            self.judge.device_is(number, caller.keys.id());
            self.connect(Client { owner: process, caller, listener: Listener::Approver(Rc::new(inlet)), wanted });
        }
        if wants_tick {
            self.wake_soon(process);
        }
        let policy = self.policy(number).unwrap();
        self.judge.device_holds(number, &policy);
        if self.layout.is_own_relay && number == 0 {
            self.judge.sandbox_knows(0, &policy.version);
        }
        for waiting in self.shown(number) {
            let request = waiting.request.id;
            self.judge.device_shows(number, &waiting.request);
            if self.devices[number].as_mut().unwrap().noticed.insert(request) {
                self.note(format_args!("{process:?} shows call {:?} as {request}", call_of(&waiting.request.origin)));
                if self.chance(0.7) {
                    let at = self.now + self.some_time(3_000);
                    self.plan(at, Happening::Answer(number, request));
                }
            }
        }
    }

    pub fn is_tick_due(&self, number: usize) -> bool {
        self.devices[number].as_ref().is_some_and(|device| device.next_tick <= self.now)
    }

    pub fn tick(&mut self, number: usize) {
        let Some(pause) = self.at_device(number, async |approver| approver.tick().await) else { return };
        let at = self.now + pause.as_millis().max(1) as i64;
        let earlier = std::mem::replace(&mut self.devices[number].as_mut().unwrap().next_tick, at);
        if pause < SOON && earlier != at {
            self.plan(at, Happening::Wake(Process::Device(number)));
        }
    }

    pub fn answer(&mut self, number: usize, request: CallId) {
        let waiting = self.shown(number).into_iter().find(|waiting| waiting.request.id == request);
        let Some(waiting) = waiting.filter(|_| self.is_person_present) else { return };
        let choice = self.pick(&[Choice::Deny, Choice::Once, Choice::Once, Choice::Always, Choice::Always]).unwrap();
        let answer = Answer { remember_denial: self.chance(0.2), ..choice.into() };
        self.give_answer(number, &waiting, answer);
    }

    pub fn give_answer(&mut self, number: usize, waiting: &Waiting, answer: Answer) {
        let (request, choice) = (waiting.request.id, answer.choice);
        self.note(format_args!("the person answers {request} on device {number}: {choice:?}"));
        let give = async |approver: &Approver| approver.answer(request, answer).await;
        self.at_device_then(number, give, |world, stored| {
            stored.iter().for_each(|()| world.judge.answered(number, &waiting.request, choice));
        });
    }

    pub fn allow_a_missed_call(&mut self, number: usize) -> Option<usize> {
        let missed = self.peek(number, async |approver| approver.missed().await.unwrap())?;
        let request = self.pick(&Vec::from_iter(missed.into_iter().map(|missed| missed.waiting.request)))?;
        let call = call_of(&request.origin)?;
        self.note(format_args!("the person allows a retry of call {call} on device {number}"));
        let allow = async |approver: &Approver| approver.allow_on_retry(request.id).await;
        self.at_device_then(number, allow, |world, stored| {
            stored.iter().for_each(|()| world.judge.allowed_a_retry(number, call));
        });
        Some(call)
    }

    pub fn new_rule(&mut self, effect: Effect, tool: &str) -> Rule {
        Rule::new(RuleId(self.dice.random()), effect, Subject::AgentTool(NamePattern::literal(tool)))
    }

    pub fn add_rule(&mut self, number: usize, effect: Effect, tool: &'static str) {
        let rule = self.new_rule(effect, tool);
        self.add_rules(number, vec![rule], tool);
    }

    pub fn add_rules(&mut self, number: usize, rules: Vec<Rule>, tool: &'static str) {
        rules
            .iter()
            .for_each(|rule| self.note(format_args!("the person adds rule {} on device {number}: {rule}", rule.id)));
        let changes = rules.iter().map(|rule| Change::AddRule(Box::new(rule.clone()))).collect();
        self.at_device_then(
            number,
            async |approver| approver.change(changes).await,
            |world, stored| {
                if stored.is_ok() {
                    rules.iter().for_each(|rule| world.judge.added(rule, tool));
                }
            },
        );
    }

    /// Returns the tool that the rule was for.
    pub fn revoke_a_rule(&mut self, number: usize) -> Option<&'static str> {
        let rules = Vec::from_iter(self.policy(number)?.rules().map(|rule| rule.id));
        let rule = self.pick(&rules)?;
        self.note(format_args!("the person revokes rule {rule} on device {number}"));
        let revoke = async |approver: &Approver| approver.change(vec![Change::RevokeRule(rule)]).await;
        let tool = self.judge.revoking(rule);
        self.at_device(number, revoke)?.ok()?;
        if self.policy(number)?.rules().any(|held| held.id == rule) {
            Promise::StaysRevoked.broken(format!("device {number} still holds rule {rule}"));
        }
        trace::count("revocations");
        Some(tool)
    }
}
