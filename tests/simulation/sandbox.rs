//! Real gates and the real link, on real files, talking over their real socket.

use std::fs::File;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call};
use countersign_gate::{ApprovedCall, Asked, Checkpoint, Question, Refusal, Sandbox, link};
use countersign_home::files::Stamp;
use countersign_home::{Asker, Home, RuleCopy};
use rand::RngExt;
use tokio::runtime::Runtime;

use crate::judge::{Run, Way, Wish, call_of};
use crate::network::{Client, Listener};
use crate::system::{Pause, Thread};
use crate::world::{self, Process, World};

/// Enough for a gate's request to pass through all of the link's tasks.
const TURNS_PER_STEP: usize = 8;
const ENTRY_LIFE: Duration = Duration::from_secs(600);
const SPELL: Duration = Duration::from_secs(5);

pub struct Site {
    link: Option<Link>,
    pub rules: RuleCopy,
    rules_seen: Option<Stamp>,
    /// The simulation starts links, so no gate may.
    _claim: File,
}

struct Link {
    serving: Pin<Box<dyn Future<Output = ()>>>,
    runtime: Runtime,
    _alive: Arc<()>,
}

pub struct Gate {
    pub process: Process,
    thread: Thread<Result<Run, Refusal>>,
    pause: Pause,
}

fn open(home: &Home) -> Result<Arc<Sandbox>, Refusal> {
    Sandbox::open(home, countersign_agents::guard(home))
}

/// Takes a call through each checkpoint on its way.
fn make_call(sandbox: &Arc<Sandbox>, number: usize, wish: Wish, way: Way, timeout: Duration) -> Result<Run, Refusal> {
    let asker = Asker { agent: "agent", session: Some(number.to_string()), directory: "/".into(), workspace: None };
    let (origin, args) = (sandbox.origin_of(&asker)?, Arguments::from_strings([("target", wish.target)])?);
    let call = Call { action: Action::Tool { name: wish.tool.into() }, args };
    let pass = |checkpoint: Option<Checkpoint>, spell: Duration| -> Result<ApprovedCall, Refusal> {
        loop {
            let question = Question { checkpoint: checkpoint.clone(), ..Question::new(origin.clone(), call.clone()) };
            let answer = match sandbox.ask(question) {
                Asked::Pending(pending) => pending.wait_in_spells(spell.min(timeout), timeout, &|| false),
                decided => decided.or_wait(timeout, &|| false),
            };
            if !matches!(answer, Err(Refusal::StillWaiting)) {
                return answer?.spend();
            }
        }
    };
    let hook = |peer: &str| Some(Checkpoint::new("hook", &number, ENTRY_LIFE).as_peer(peer.into()));
    let proxy = Checkpoint::new("proxy", &(), ENTRY_LIFE);
    let approved = match way {
        Way::Direct => pass(None, timeout)?,
        Way::InSpells => pass(hook("own"), SPELL)?,
        Way::ProxyAlone => pass(Some(proxy), timeout)?,
        Way::HooksThenProxy => {
            pass(hook("own"), timeout)?.pass_on(&proxy);
            pass(hook("managed"), timeout)?.pass_on(&proxy);
            pass(Some(proxy), timeout)?
        }
    };
    let first = approved.first_request();
    Ok(Run {
        by: approved.by().clone(),
        recorded_as: call_of(&first.origin).unwrap(),
        follows: first.id != approved.request().id,
    })
}

impl World {
    pub fn add_site(&mut self) {
        let number = self.sites.len();
        let home = self.home(Process::Link(number));
        let sandbox = open(&home).unwrap();
        let (rules, _claim) = (RuleCopy::new(&home, sandbox.token()), link::claim(&sandbox).unwrap().unwrap());
        self.sites.push(Site { link: None, rules, rules_seen: None, _claim });
        self.wake_soon(Process::Link(number));
        self.start_link(number);
    }

    pub fn start_link(&mut self, number: usize) {
        if self.sites[number].link.is_some() {
            return;
        }
        let (owner, alive, (dials, dialled)) = (Process::Link(number), Arc::new(()), mpsc::channel());
        self.note(format_args!("{owner:?} starts"));
        let (sandbox, wanted) = (open(&self.home(owner)).unwrap(), Arc::downgrade(&alive));
        let serving = Box::pin(async move {
            let connect = |caller: Box<dyn Fn() -> _ + Send>| {
                let (events, heard) = tokio::sync::mpsc::channel(16);
                dials.send(Client { owner, caller: caller(), listener: Listener::Link(events), wanted }).unwrap();
                (heard, || {})
            };
            let _ = link::serve(&sandbox, connect).await;
        });
        let (runtime, _) = crate::system::run(self.clock(owner), crate::system::Fate::Sound, world::runtime);
        self.sites[number].link = Some(Link { serving, runtime, _alive: alive });
        self.run_link(number);
        dialled.try_iter().for_each(|client| self.connect(client));
    }

    pub fn stop_link(&mut self, number: usize) {
        self.sites[number].link = None;
    }

    pub fn run_link(&mut self, number: usize) {
        if self.sites[number].link.is_none() {
            return;
        }
        let (has_ended, _) = self.step(Process::Link(number), |world| {
            let Link { serving, runtime, .. } = world.sites[number].link.as_mut().unwrap();
            let turns = async {
                for _ in 0..TURNS_PER_STEP {
                    tokio::task::yield_now().await;
                }
            };
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = serving => true,
                    () = turns => false,
                }
            })
        });
        self.look_at_rule_copies();
        if has_ended {
            self.kill(Process::Link(number));
        }
        let is_here = |gate: &&Gate| matches!(gate.process, Process::Gate { sandbox, .. } if sandbox == number);
        let ready = self.gates.values().filter(is_here).filter(|gate| gate.pause.is_over());
        Vec::from_iter(ready.map(|gate| gate.process)).into_iter().for_each(|gate| self.wake_soon(gate));
    }

    pub fn look_at_rule_copies(&mut self) {
        for (number, site) in self.sites.iter_mut().enumerate() {
            if std::mem::replace(&mut site.rules_seen, site.rules.stamp()) != site.rules_seen
                && let Ok(Some(held)) = site.rules.open()
            {
                self.judge.sandbox_knows(number, &held.header.version);
            }
        }
    }

    /// An agent makes a call. Its session is named after the call's number, by which the judge knows it.
    pub fn call(&mut self, wish: Wish, timeout: Duration) {
        let way = Way::ALL[self.dice.random_range(0..Way::ALL.len())];
        let call = self.judge.called(wish, way, timeout);
        let process = Process::Gate { sandbox: wish.sandbox, call };
        self.note(format_args!("call {call}: {wish:?}, {way:?}, for {timeout:?}"));
        let home = self.home(process);
        let thread = Thread::new(self.dice.random(), move || make_call(&open(&home)?, call, wish, way, timeout));
        self.gates.insert(call, Gate { process, thread, pause: Pause::Sleeping });
        self.wake_soon(process);
    }

    pub fn run_gate(&mut self, call: usize) {
        let Some(process @ Process::Gate { sandbox, .. }) = self.gates.get(&call).map(|gate| gate.process) else {
            return;
        };
        let (pause, has_lived) = self.step(process, |world| world.gates[&call].thread.resume());
        match pause {
            Some(pause) => {
                self.gates.get_mut(&call).unwrap().pause = pause;
                if matches!(pause, Pause::Reading(_)) && pause.is_over() {
                    self.wake_soon(process);
                }
            }
            None => {
                let result = self.gates.remove(&call).unwrap().thread.result();
                if has_lived {
                    let word = result.as_ref().map_or_else(|refusal| refusal.outcome().word(), |_| "allowed");
                    self.note(format_args!("call {call} is {word}"));
                    self.judge.ended(call, result);
                }
            }
        }
        // It may have connected, sent its request, or left a record.
        self.wake_soon(Process::Link(sandbox));
    }

    pub fn stop_gate(&mut self, call: usize) {
        if let Some(gate) = self.gates.remove(&call) {
            while gate.thread.resume().is_some() {}
            drop(gate.thread.result());
        }
    }
}
