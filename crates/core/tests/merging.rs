//! Devices that edit apart, and sync in any order, end with the same rules; and a revocation always wins.

use std::collections::BTreeSet;

use countersign_core::change::Change;
use countersign_core::device::Admission;
use countersign_core::id::RuleId;
use countersign_core::keys::{Keys, Seed};
use countersign_core::log::Logs;
use countersign_core::policy::{Device, Policy, Setting};
use countersign_core::rule::{Effect, NamePattern, Rule, Subject};
use countersign_core::time::Timestamp;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

const DEVICES: usize = 3;

fn sync(logs: &mut [Logs], from: usize, to: usize) {
    for (device, entries) in logs[from].beyond(&logs[to].version()) {
        let continuation = logs[to].check(device, entries).unwrap();
        logs[to].add(continuation);
    }
}

#[test]
fn offline_edits_merge_the_same_everywhere() {
    let keys: Vec<_> = (0..DEVICES as u8).map(|byte| Keys::new(&Seed([byte; 32].into()))).collect();
    let person = keys[0].id();
    for seed in 0..150 {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let admit = |device: &Keys| {
            let admission = (device.id() != person).then(|| Admission::new(&keys[0], device.id()));
            Change::PutDevice(Device { keys: device.public(), name: String::new(), admission, joined_through: None })
        };
        let mut first = Logs::default();
        first.add(first.write(&keys[0], keys.iter().map(admit).collect(), Timestamp(0)));
        let mut logs = vec![first; DEVICES];

        let (mut added, mut revoked, mut seen) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for step in 0..24_u64 {
            let device = rng.random_range(0..DEVICES);
            let policy = Policy::fold(person, &logs[device]);
            let change = match (rng.random_range(0..5), policy.rules().choose(rng)) {
                (0, _) => {
                    sync(&mut logs, rng.random_range(0..DEVICES), device);
                    continue;
                }
                (1, Some(rule)) => Change::RevokeRule(rule.id),
                (2, _) => Change::Set(Setting::OfflineSeconds(step)),
                _ => Change::AddRule(Box::new(Rule::new(
                    RuleId(step.to_be_bytes()),
                    Effect::Allow,
                    Subject::AgentTool(NamePattern::any()),
                ))),
            };
            match &change {
                Change::AddRule(rule) => added.insert(rule.id),
                Change::RevokeRule(id) => revoked.insert(*id),
                _ => false,
            };
            // The clocks are wrong, and disagree.
            let entry = logs[device].write(&keys[device], vec![change], Timestamp(rng.random_range(0..50)));
            logs[device].add(entry);
            seen.push(Policy::fold(person, &logs[device]));
        }

        // A gate moves only to a version that includes its own, so it can never get a revoked rule back.
        for (held, offered) in seen.iter().flat_map(|held| seen.iter().map(move |offered| (held, offered))) {
            let was_revoked = |rule: &&Rule| {
                seen.iter().any(|older| {
                    held.version.includes(&older.version) && older.rules().any(|known| known.id == rule.id)
                }) && !held.rules().any(|live| live.id == rule.id)
            };
            assert!(
                !offered.version.includes(&held.version) || offered.rules().find(was_revoked).is_none(),
                "seed {seed}"
            );
        }

        let mut pairs: Vec<_> = (0..DEVICES).flat_map(|from| (0..DEVICES).map(move |to| (from, to))).collect();
        pairs.shuffle(rng);
        pairs.into_iter().for_each(|(from, to)| sync(&mut logs, from, to));
        let merged = Policy::fold(person, &logs[0]);
        assert!(logs.iter().all(|logs| Policy::fold(person, logs) == merged), "seed {seed}");
        assert_eq!(merged.rules().map(|rule| rule.id).collect::<BTreeSet<_>>(), &added - &revoked, "seed {seed}");
    }
}
