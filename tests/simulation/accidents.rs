//! Ordinary accidents, each told as a story with random details: a home put back, a wrong clock, clones, a slow link.

use std::fs;
use std::time::Duration;

use countersign_core::change::Change;
use countersign_core::id::KeyId;
use countersign_core::message::Choice;
use countersign_core::policy::Setting;
use countersign_core::rule::{Effect, Rule};
use countersign_core::time::Timestamp;
use rand::RngExt;

use crate::founding::copy;
use crate::judge::{PATIENT, Promise, Wish};
use crate::trace;
use crate::world::{Faults, Process, World};

const HOUR: i64 = 3_600_000;
/// The rules and the link are both about a twelfth of the benchmark's.
const SLOW_BYTES_PER_MS: usize = 100;

impl World {
    /// One seed in eight has an accident in place of the storm.
    pub fn accident_of(seed: u64) -> Option<fn(&mut Self)> {
        let accidents = [Self::put_back, Self::put_back, Self::set_a_clock, Self::clone_a_sandbox, Self::slow_down];
        (seed % 8 == 1).then(|| accidents[(seed / 8) as usize % accidents.len()])
    }

    fn call_everywhere(&mut self, tool: &'static str) {
        for sandbox in 0..self.sites.len() {
            self.call(Wish { sandbox, tool, target: "eu" }, PATIENT);
        }
    }

    fn have_a_remote_sandbox(&mut self) {
        if self.sites.len() < 2 {
            self.add_site();
        }
    }

    fn stop_everything(&mut self, device: usize) {
        self.note(format_args!("the person stops everything on device {device}"));
        self.at_device(device, async |approver| approver.stop().await.unwrap());
    }

    fn put_back(&mut self) {
        let device = self.dice.random_range(0..self.devices.len());
        let (process, kept) = (Process::Device(device), self.spare_folder());
        self.add_rule(device, Effect::Allow, "deploy");
        self.calm();
        let mut folders = vec![self.home(process).approver_folder()];
        if self.chance(0.5) {
            folders.push(self.home(Process::Relay).path().join("relay"));
        }
        // With the copy of the rules in its own home gone too, only others can tell it anything.
        if self.layout.machine(process) != self.layout.machine(Process::Link(0)) && self.chance(0.7) {
            folders.push(self.home(process).path().join("sandboxes"));
        }
        let copies =
            Vec::from_iter(folders.into_iter().enumerate().map(|(number, one)| (one, kept.join(number.to_string()))));
        copies.iter().for_each(|(folder, kept)| copy(folder, kept));

        self.revoke_a_rule(device);
        self.add_rule(device, Effect::Deny, "refund");
        (0..self.some_time(40)).for_each(|_| self.add_rule(device, Effect::Allow, "other"));
        self.calm();

        self.note(format_args!("device {device} is put back, in {} folders", copies.len()));
        trace::count("homes put back");
        self.kill(process);
        self.kill(Process::Relay);
        for (folder, kept) in &copies {
            fs::remove_dir_all(folder).unwrap();
            copy(kept, folder);
        }
        self.judge.behind = Some(device);
        self.faults = Faults { delays: self.chance(0.5), ..Faults::default() };
        self.start_device(device);
        // Its log may grow as long as the one that it has lost, but for the trail's length no longer.
        (0..self.some_time(24)).for_each(|_| self.add_rule(device, Effect::Allow, "refund"));
        let is_stopped = self.chance(0.5);
        if is_stopped {
            self.stop_everything(device);
        }
        self.calm();

        self.judge.behind = None;
        self.judge.is_stopped = is_stopped;
        self.at_device(device, async |_| ());
        if !self.changes_in_history(device).iter().any(|change| change.contains("put back")) {
            Promise::Settles.broken(format!("the person is not told that device {device} was put back"));
        }
        ["deploy", "refund"].into_iter().for_each(|tool| self.call_everywhere(tool));
    }

    fn set_a_clock(&mut self) {
        let device = self.dice.random_range(0..self.devices.len());
        let process = Process::Device(device);
        let (machine, keep) =
            (self.layout.machine(process), Change::Set(Setting::HistorySeconds(Some(90 * 24 * 3600))));
        self.at_device(device, async |approver| approver.change(vec![keep]).await.unwrap());
        self.add_rule(device, Effect::Allow, "deploy");
        self.calm();
        self.call_everywhere("deploy");
        self.calm();
        let mut deny = self.new_rule(Effect::Deny, "deploy");
        deny.scope.expires = Some(Timestamp(self.clock(process).wall) + Duration::from_secs(2 * 3600));
        self.add_rules(device, vec![deny], "deploy");
        self.calm();

        trace::count("clocks ahead and back");
        for ahead in [self.pick(&[3 * HOUR, 365 * 24 * HOUR]).unwrap(), 0] {
            self.note(format_args!("the clock of device {device} is {ahead} ms ahead"));
            if self.chance(0.5) {
                self.kill(process);
            }
            self.machines[machine].clock_ahead = ahead;
            for _ in 0..2 {
                self.run_until(Some(self.now + 16_000));
                self.pulse();
                self.call_everywhere("deploy");
            }
            self.run_until(Some(self.now + 1_000));
        }
    }

    fn key_of(&self, sandbox: usize) -> Option<KeyId> {
        let latest = self.network.clients.iter().rfind(|client| client.owner == Process::Link(sandbox));
        latest.map(|client| client.caller.keys.id())
    }

    fn clone_a_sandbox(&mut self) {
        self.have_a_remote_sandbox();
        self.call(Wish { sandbox: 1, tool: "deploy", target: "eu" }, PATIENT);
        self.calm();
        let [image, clone] = [1, 2].map(|sandbox| self.home(Process::Link(sandbox)));
        copy(image.path(), clone.path());
        // In a copy of a running machine's memory, nothing says that the key was made elsewhere.
        let is_twin = self.chance(0.5);
        if is_twin {
            let file = clone.sandbox_folder(self.token.invite).join("key.json");
            let mut key: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            key["place"].take();
            fs::write(file, key.to_string()).unwrap();
        }
        trace::count(if is_twin { "twins" } else { "clones" });
        self.add_site();
        let are_one = |world: &Self| world.key_of(1) == world.key_of(2);
        if !is_twin && are_one(self) {
            Promise::Apart.broken("a clone goes on with the key, and so the conversations, of its image");
        }
        self.calm();
        self.faults = Faults { delays: self.chance(0.5), ..Faults::default() };
        for tool in ["refund", "other"] {
            self.call_everywhere(tool);
            self.wait(2_000);
        }
        self.calm();
        for _ in 0..2 {
            self.run_until(Some(self.now + 9_000));
            self.pulse();
        }
        if are_one(self) {
            Promise::Apart.broken("twins have had each other's answers, and still share a key");
        }
    }

    fn slow_down(&mut self) {
        const ASKED: [&str; 4] = ["build", "lint", "test", "package"];
        self.have_a_remote_sandbox();
        let large = |_| Rule { note: Some("x".repeat(1_000)), ..self.new_rule(Effect::Allow, "other") };
        let rules = (0..80).map(large).collect();
        self.add_rules(0, rules, "other");
        self.calm();

        trace::count("slow links");
        (self.faults.bytes_per_ms, self.is_person_present) = (Some(SLOW_BYTES_PER_MS), false);
        ASKED.into_iter().for_each(|tool| self.call(Wish { sandbox: 1, tool, target: "eu" }, PATIENT));
        while self.shown(0).len() < ASKED.len() {
            self.run_until(Some(self.now + 500));
            self.pulse();
        }
        self.run_until(None);
        for waiting in self.shown(0) {
            self.give_answer(0, &waiting, Choice::Always.into());
        }
        self.stop_everything(0);
        self.run_until(Some(self.now + 1_000));
        if !self.sites.iter().all(|site| site.rules.open().unwrap().unwrap().terms(false).is_stopped) {
            Promise::Prompt.broken("a second after a stop, a connected sandbox has not heard of it");
        }
    }
}
