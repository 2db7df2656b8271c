//! Real gates and the real link, on real files, talking over their real socket.

use std::fs::File;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call};
use countersign_core::message::Authority;
use countersign_gate::{Asker, Refusal, Sandbox, decide, link};
use countersign_home::RuleCopy;
use countersign_home::files::Stamp;
use rand::RngExt;
use tokio::runtime::Runtime;

use crate::judge::Wish;
use crate::network::{Client, Listener};
use crate::system::{Pause, Thread};
use crate::world::{self, Process, World};

/// Enough for a gate's request to pass through all of the link's tasks.
const TURNS_PER_STEP: usize = 8;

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
    thread: Thread<Result<Authority, Refusal>>,
    pause: Pause,
}

impl World {
    pub fn add_site(&mut self) {
        let number = self.sites.len();
        let home = self.home(Process::Link(number));
        let sandbox = Sandbox::open(&home).unwrap();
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
        let (sandbox, wanted) = (Sandbox::open(&self.home(owner)).unwrap(), Arc::downgrade(&alive));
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
    pub fn call(&mut self, wish: Wish, patience: Duration) {
        let call = self.judge.called(wish, patience);
        let process = Process::Gate { sandbox: wish.sandbox, call };
        self.note(format_args!("call {call}: {wish:?}, for {patience:?}"));
        let home = self.home(process);
        let thread = Thread::new(self.dice.random(), move || {
            let asker =
                Asker { agent: "agent", session: Some(call.to_string()), directory: "/".into(), workspace: None };
            let args = Arguments::from_strings([("target", wish.target)])?;
            let call = Call { action: Action::Tool { name: wish.tool.into() }, args };
            decide(&Sandbox::open(&home)?, &asker, call, || patience).map(|approval| approval.by().clone())
        });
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
