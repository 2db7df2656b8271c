//! The course of one seed: a storm of calls, changes and faults, then a calm in which everything must settle.

use std::time::Duration;

use countersign_core::rule::Effect;
use rand::RngExt;

use crate::judge::{PATIENT, Promise, Wish, call_of};
use crate::trace;
use crate::world::{Faults, Process, World};

const TOOLS: [&str; 2] = ["deploy", "refund"];
const TARGETS: [&str; 3] = ["eu", "eu", "us"];

/// In simulated time, and less than the five minutes after which an idle link would end and start afresh.
const SETTLES_WITHIN: i64 = 200_000;

/// What is still amiss, and the promise that this breaks if it stays so.
type Amiss = Result<(), (Promise, String)>;

impl World {
    pub fn play(&mut self, seed: u64) {
        self.start_relay();
        (0..self.devices.len()).for_each(|device| self.start_device(device));
        self.run_until(Some(self.now + 60));
        (0..=usize::from(self.chance(0.3))).for_each(|_| self.add_site());
        Self::accident_of(seed).unwrap_or(Self::storm)(self);
        self.calm();
    }

    fn storm(&mut self) {
        self.faults = Faults {
            crashes: self.pick(&[0.0, 0.0, 0.01, 0.04]).unwrap(),
            cuts: self.chance(0.5),
            delays: self.chance(0.5),
            clock_jumps: self.chance(0.3),
            full_disks: self.chance(0.2),
            lies: self.pick(&[0.0, 0.0, 0.0, 0.02, 0.15]).unwrap(),
            bytes_per_ms: None,
        };
        self.note(format_args!("{:?} {:?}", self.layout, self.faults));
        for _ in 0..=self.some_time(16) {
            self.do_something();
            for _ in 0..self.dice.random_range(1..4) {
                self.wait(2_000);
                self.go_wrong();
            }
        }
    }

    pub fn wait(&mut self, longest: i64) {
        let time = self.some_time(longest);
        self.run_until(Some(self.now + time));
        if time > 200 {
            self.pulse();
        }
    }

    fn wish(&mut self, tool: Option<&'static str>) -> Wish {
        let (sandbox, any) = (self.dice.random_range(0..self.sites.len()), self.pick(&TOOLS).unwrap());
        Wish { sandbox, tool: tool.unwrap_or(any), target: self.pick(&TARGETS).unwrap() }
    }

    /// Some acts come as a little story, since chance alone would seldom tell it.
    fn do_something(&mut self) {
        let (device, wish) = (self.dice.random_range(0..self.devices.len()), self.wish(None));
        match self.dice.random_range(0..12) {
            0 => {
                let effect = self.pick(&[Effect::Allow, Effect::Allow, Effect::Deny]).unwrap();
                self.add_rule(device, effect, wish.tool);
            }
            1..4 => {
                if self.policy(device).is_some_and(|policy| policy.rules.is_empty()) {
                    self.add_rule(device, Effect::Allow, wish.tool);
                    self.wait(2_000);
                }
                let tool = self.revoke_a_rule(device);
                for _ in 0..3 {
                    self.wait(1_000);
                    self.go_wrong();
                }
                let wish = self.wish(tool);
                self.call(wish, PATIENT);
            }
            4 => {
                self.is_person_present = false;
                let timeout = Duration::from_millis(300 + self.some_time(3_000) as u64);
                self.call(wish, timeout);
                self.run_until(Some(self.now + timeout.as_millis() as i64 + 100));
                self.pulse();
                self.run_until(Some(self.now + 300));
                self.is_person_present = true;
                let Some(missed) = self.allow_a_missed_call(device) else { return };
                for _ in 0..2 {
                    self.call(self.judge.calls[missed].wish, PATIENT);
                    self.wait(1_000);
                }
            }
            5 => {
                let timeout = Duration::from_millis(self.some_time(10_000) as u64);
                self.call(wish, timeout);
            }
            _ => self.call(wish, PATIENT),
        }
    }

    fn go_wrong(&mut self) {
        let links = (0..self.sites.len()).map(Process::Link);
        let (devices, gates) =
            ((0..self.devices.len()).map(Process::Device), self.gates.values().map(|gate| gate.process));
        let victim = self.pick(&Vec::from_iter(devices.chain(links).chain(gates).chain([Process::Relay]))).unwrap();
        let machine = self.layout.machine(victim);
        if self.faults.crashes > 0.0 && self.chance(0.15) {
            trace::count("crashes between steps");
            self.kill(victim);
        }
        if self.faults.cuts && self.chance(0.3) {
            self.pick(&self.seated()).into_iter().for_each(|wire| self.cut(wire));
        }
        if self.faults.clock_jumps && self.chance(0.4) {
            let is_wild = self.chance(0.1);
            self.judge.has_lost_time |= is_wild;
            let length = if is_wild { 8 * 24 * 3_600_000 } else { 1_000 * self.some_time(1_800) };
            let jump = if self.chance(0.5) { length } else { -length };
            self.note(format_args!("the clock of {victim:?} jumps by {jump} ms"));
            trace::count("clock jumps");
            self.machines[machine].clock_ahead += jump;
        }
        if self.faults.full_disks && self.chance(0.5) {
            self.machines.iter_mut().for_each(|machine| machine.room = None);
            let room = self.chance(0.6).then(|| self.some_time(8) as u32);
            self.note(format_args!("all disks have room, but that of {victim:?} only for {room:?} writes"));
            room.inspect(|_| trace::count("full disks"));
            (self.machines[machine].room, self.judge.had_full_disk) = (room, true);
        }
        if self.faults.lies > 0.0 {
            self.invent();
        }
    }

    pub fn calm(&mut self) {
        self.note(format_args!("the faults stop; clocks stay as they are"));
        self.bury();
        self.faults = Faults::default();
        self.machines.iter_mut().for_each(|machine| machine.room = None);
        // What a relay has falsely confirmed is sent again only on a new connection.
        if self.judge.was_lied_to {
            // Not until all is quiet: a device whose listing it dropped keeps dialling.
            self.run_until(Some(self.now + 60_000));
            self.seated().into_iter().for_each(|wire| self.cut(wire));
        }
        if self.judge.has_lost_time {
            Vec::from_iter(self.gates.values().map(|gate| gate.process)).into_iter().for_each(|gate| self.kill(gate));
        }
        self.is_person_present = false;
        self.settle(Self::only_unanswered_calls_wait);
        self.is_person_present = true;
        self.settle(|world| {
            let device = world.dice.random_range(0..world.devices.len());
            world.shown(device).iter().for_each(|waiting| world.answer(device, waiting.request.id));
            world.run_until(None);
            world.all_is_agreed()
        });
    }

    fn settle(&mut self, check: impl Fn(&mut Self) -> Amiss) {
        self.run_until(None);
        let (began, mut pause) = (self.now, 500);
        while let Err((promise, amiss)) = check(self) {
            if self.now - began > SETTLES_WITHIN {
                promise.broken(amiss);
            }
            self.run_until(Some(self.now + pause));
            pause = (pause * 2).min(15_000);
            self.pulse();
            self.run_until(None);
        }
    }

    fn only_unanswered_calls_wait(&mut self) -> Amiss {
        for &call in self.gates.keys() {
            if !self.judge.calls[call].is_patient {
                return Err((Promise::Settles, format!("call {call} outlasts its time")));
            } else if self.judge.is_answered(call) {
                return Err((Promise::NothingLost, format!("the stored answer to call {call} does not reach it")));
            }
        }
        for device in 0..self.devices.len() {
            let shown =
                Vec::from_iter(self.shown(device).iter().filter_map(|waiting| call_of(&waiting.request.origin)));
            if let Some(call) = self.gates.keys().find(|call| !shown.contains(call)) {
                return Err((Promise::NothingLost, format!("call {call} waits, and device {device} does not show it")));
            }
            // A relay that drops a gate's record leaves its request standing until its time is up.
            let may_stand = |call: usize| self.judge.was_lied_to || self.judge.calls[call].is_left_open;
            if let Some(call) = shown.iter().find(|call| !may_stand(**call) && !self.gates.contains_key(call)) {
                return Err((Promise::Settles, format!("call {call} is over, and device {device} still shows it")));
            }
        }
        Ok(())
    }

    fn all_is_agreed(&mut self) -> Amiss {
        let amiss = |what: String| Err((Promise::Settles, what));
        if let Some(call) = self.gates.keys().next() {
            return amiss(format!("call {call} never ends"));
        }
        let policies = Vec::from_iter((0..self.devices.len()).filter_map(|device| self.policy(device)));
        let first = &policies[0];
        if policies.iter().any(|other| (&other.version, &other.rules) != (&first.version, &first.rules)) {
            return amiss("the devices hold different rules".into());
        }
        for (sandbox, site) in self.sites.iter().enumerate() {
            if !site.rules.open().is_ok_and(|held| held.is_some_and(|held| held.header.version == first.version)) {
                return amiss(format!("sandbox {sandbox} does not get the current rules"));
            }
        }
        let run = Vec::from_iter(self.judge.calls.iter().filter_map(|call| call.recorded_as));
        for device in 0..self.devices.len() {
            if !self.shown(device).is_empty() {
                return amiss(format!("the inbox of device {device} never empties"));
            }
            if !run.is_empty() && !self.judge.was_lied_to {
                let recorded = self.allowed_in_history(device);
                if let Some(call) = run.iter().find(|call| !recorded.contains(call)) {
                    return Err((
                        Promise::NothingLost,
                        format!("call {call} ran, and device {device} has no record of it"),
                    ));
                }
            }
        }
        Ok(())
    }
}
