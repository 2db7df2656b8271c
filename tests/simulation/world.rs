//! The scheduler. One process takes one step at a time, and the seed decides which, when, and what befalls it.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use countersign_core::id::CallId;
use countersign_core::token::Token;
use countersign_home::Home;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tokio::runtime::Runtime;

use crate::device::Device;
use crate::founding::{self, LAYOUTS, Layout};
use crate::judge::{Judge, Promise};
use crate::network::{Arrival, Network};
use crate::relay::Server;
use crate::sandbox::{Gate, Site};
use crate::system::{self, Clock, Fate};
use crate::trace;

/// In 2020: to a simulated clock, the times that the real one puts on files are always in the future.
pub const EPOCH: i64 = 1_600_000_000_000;
/// Later than any real steady clock, so that the kernel takes no deadline for one that has passed.
pub const STEADY_EPOCH: i64 = 1_000_000_000_000;
/// Many times what the longest seed needs.
const MOST_STEPS: u64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Process {
    Relay,
    Device(usize),
    Link(usize),
    Gate { sandbox: usize, call: usize },
}

pub enum Happening {
    Start(Process),
    Wake(Process),
    Dial(usize),
    ToRelay(usize, Bytes),
    Deliver(usize),
    ToClient(usize, Arrival),
    Cut(usize),
    Answer(usize, CallId),
}

/// Each seed has only some kinds of fault, so that one kind does not always hide another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The chance that a process dies in any one step.
    pub crashes: f64,
    pub cuts: bool,
    pub delays: bool,
    pub clock_jumps: bool,
    pub full_disks: bool,
    /// The chance that the relay tampers with any one frame.
    pub lies: f64,
    /// How slow the wires to the relay are, if they are.
    pub bytes_per_ms: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Machine {
    pub clock_ahead: i64,
    /// How many more writes its disk takes, if it is filling up.
    pub room: Option<u32>,
}

pub struct World {
    pub dice: Xoshiro256PlusPlus,
    pub layout: Layout,
    pub faults: Faults,
    /// Milliseconds since the start.
    pub now: i64,
    pub machines: [Machine; 6],
    /// Of the invite that remote sandboxes share.
    pub token: Token,
    pub relay: Option<Server>,
    pub devices: Vec<Option<Device>>,
    pub sites: Vec<Site>,
    pub gates: BTreeMap<usize, Gate>,
    pub network: Network,
    pub judge: Judge,
    pub is_person_present: bool,
    folder: PathBuf,
    agenda: BTreeMap<(i64, u64), Happening>,
    planned: u64,
    /// The process whose last step was its last.
    dying: Option<Process>,
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// SQLite closes its files on threads of its own, which must not go on into another process's step.
pub fn wait_for_databases_to_close(folder: &Path) {
    let is_open = |file: PathBuf| file.starts_with(folder) && file.to_string_lossy().contains(".db");
    let files = || std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
    while files().any(is_open) {
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
}

impl World {
    pub fn new(root: &Path, folder: PathBuf, seed: u64) -> Self {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(seed);
        system::seed(dice.random());
        let layout = LAYOUTS[dice.random_range(0..LAYOUTS.len())];
        founding::copy(&layout.folder(root), &folder);
        let token = std::fs::read_to_string(layout.home(&folder, Process::Link(1)).kept_token()).unwrap();
        Self {
            dice,
            layout,
            faults: Faults::default(),
            now: 0,
            machines: Default::default(),
            token: Token::decode(&token).unwrap(),
            relay: None,
            devices: (0..layout.devices).map(|_| None).collect(),
            sites: Vec::new(),
            gates: BTreeMap::new(),
            network: Network::default(),
            judge: Judge::default(),
            is_person_present: true,
            folder,
            agenda: BTreeMap::new(),
            planned: 0,
            dying: None,
        }
    }

    pub fn home(&self, process: Process) -> Home {
        self.layout.home(&self.folder, process)
    }

    pub fn spare_folder(&self) -> PathBuf {
        self.folder.join("spare")
    }

    pub fn note(&self, what: Arguments<'_>) {
        trace::line(self.now, what);
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.dice.random_bool(chance)
    }

    pub fn pick<T: Clone>(&mut self, among: &[T]) -> Option<T> {
        (!among.is_empty()).then(|| among[self.dice.random_range(0..among.len())].clone())
    }

    /// Up to `longest`, and as likely to be short as long.
    pub fn some_time(&mut self, longest: i64) -> i64 {
        let scale = self.dice.random_range(0..=longest.ilog2());
        self.dice.random_range(0..=longest >> scale)
    }

    pub fn latency(&mut self) -> i64 {
        let longest = if self.faults.delays && self.chance(0.1) { 20_000 } else { 40 };
        self.some_time(longest)
    }

    pub fn plan(&mut self, at: i64, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((at, self.planned), happening);
    }

    pub fn wake_soon(&mut self, process: Process) {
        if !self.agenda.values().any(|planned| matches!(planned, Happening::Wake(same) if *same == process)) {
            let at = self.now + self.latency() / 4;
            self.plan(at, Happening::Wake(process));
        }
    }

    pub fn clock(&self, process: Process) -> Clock {
        let wall = EPOCH + self.now + self.machines[self.layout.machine(process)].clock_ahead;
        Clock { wall, steady: (process != Process::Relay).then_some(STEADY_EPOCH + self.now) }
    }

    /// Runs real code as `process`, and also returns whether it lived to the end of that.
    pub fn step<T>(&mut self, process: Process, work: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let machine = self.layout.machine(process);
        // A gate takes few steps, and each of them matters.
        let risk = self.faults.crashes * if matches!(process, Process::Gate { .. }) { 3.0 } else { 1.0 };
        let dies = self.machines[machine].room.is_none() && self.chance(risk);
        let fate = match self.machines[machine].room {
            Some(room) => Fate::DiskFillsAfter(room),
            None if dies => Fate::DiesAfter(self.some_time(8) as u32),
            None => Fate::Sound,
        };
        let (result, end) = system::run(self.clock(process), fate, || work(self));
        if let Fate::DiskFillsAfter(room) = end {
            self.machines[machine].room = Some(room);
        }
        if end == Fate::Dead {
            trace::count("crashes in the middle of a step");
        }
        self.dying = dies.then_some(process);
        self.collect_frames();
        (result, end != Fate::Dead)
    }

    /// Ends the process whose step was fated to be its last. Whoever called for that step is done with it by now.
    pub fn bury(&mut self) {
        self.dying.take().into_iter().for_each(|process| self.kill(process));
    }

    /// `kill -9`. Anything but a gate is started again.
    pub fn kill(&mut self, process: Process) {
        let together = [Process::Device(0), Process::Relay];
        let is_together = self.layout.is_own_relay && together.contains(&process);
        let back = self.now + self.some_time(8_000);
        for &process in if is_together { &together[..] } else { std::slice::from_ref(&process) } {
            self.note(format_args!("{process:?} is killed"));
            system::run(self.clock(process), Fate::Dead, || match process {
                Process::Relay => self.stop_relay(),
                Process::Device(device) => self.stop_device(device),
                Process::Link(sandbox) => self.stop_link(sandbox),
                Process::Gate { call, .. } => self.stop_gate(call),
            });
            self.hang_up(process);
            self.plan(back, Happening::Start(process));
        }
    }

    /// Lets every timer that is due go off. Timers are late otherwise, as they may be on any machine.
    pub fn pulse(&mut self) {
        self.beat();
        let due = (0..self.devices.len()).filter(|device| self.is_tick_due(*device)).map(Process::Device);
        let gates = self.gates.values().map(|gate| gate.process);
        let all: Vec<_> = due.chain((0..self.sites.len()).map(Process::Link)).chain(gates).collect();
        all.into_iter().for_each(|process| self.wake_soon(process));
    }

    /// With no `end`, until nothing is on its way.
    pub fn run_until(&mut self, end: Option<i64>) {
        self.bury();
        while let Some(next) = self.agenda.first_entry().filter(|next| end.is_none_or(|end| next.key().0 <= end)) {
            let ((at, _), happening) = next.remove_entry();
            self.now = at;
            if self.planned > MOST_STEPS {
                Promise::Settles.broken("the processes never stop talking");
            }
            match happening {
                Happening::Start(Process::Relay) => self.start_relay(),
                Happening::Start(Process::Device(device)) => self.start_device(device),
                Happening::Start(Process::Link(sandbox)) => self.start_link(sandbox),
                Happening::Start(Process::Gate { .. }) | Happening::Wake(Process::Relay) => {}
                Happening::Wake(Process::Device(device)) => self.tick(device),
                Happening::Wake(Process::Link(sandbox)) => self.run_link(sandbox),
                Happening::Wake(Process::Gate { call, .. }) => self.run_gate(call),
                Happening::Dial(client) => self.dial(client),
                Happening::ToRelay(wire, frame) => self.reach_relay(wire, frame),
                Happening::Deliver(wire) => self.deliver(wire),
                Happening::ToClient(wire, arrival) => self.reach_client(wire, arrival),
                Happening::Cut(wire) => self.cut(wire),
                Happening::Answer(device, request) => self.answer(device, request),
            }
            self.bury();
        }
        self.now = end.unwrap_or(self.now);
    }
}
