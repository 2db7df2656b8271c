//! A seeded, deterministic simulation of real gates, links, approvers and a relay. `scripts/test` runs it with no
//! arguments, and `scripts/simulate` by hand.
//!
//! Each seed runs in a process of its own, so that nothing carries over from one to the next.

mod accidents;
mod device;
mod founding;
mod judge;
mod liar;
mod network;
mod relay;
mod sandbox;
mod story;
mod system;
mod trace;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

const SEEDS_IN_TESTS: Range<u64> = 0..600;
const SEEDS_RUN_TWICE: Range<u64> = 0..40;
const SECONDS_PER_SEED: u32 = 300;

/// A run in which one of these never comes about proves less than it seems to.
const MUST_COME_ABOUT: [&str; 27] = [
    "calls denied",
    "calls failed",
    "calls run as an allowed retry",
    "calls run by a rule",
    "calls run by an answer",
    "calls unanswered",
    "clock jumps",
    "clocks ahead and back",
    "clones",
    "crashes between steps",
    "crashes in the middle of a step",
    "false ages",
    "forged decisions",
    "forged logs",
    "forged rule sets",
    "frames altered",
    "frames dropped",
    "frames reordered",
    "frames repeated",
    "full disks",
    "homes put back",
    "mailboxes lost",
    "old frames replayed",
    "requests answered on both devices",
    "revocations",
    "slow links",
    "twins",
];

type Counts = BTreeMap<String, u64>;

fn main() -> ExitCode {
    let args = Vec::from_iter(std::env::args().skip(1));
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    let result = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["--found", root] => {
            system::seed(0);
            founding::LAYOUTS.iter().for_each(|layout| layout.found(root.as_ref()));
            Ok(())
        }
        ["--play", root, seed, core] => {
            system::stay_on_core(number(core) as usize);
            system::give_up_after(SECONDS_PER_SEED);
            std::panic::set_hook(Box::new(|panic| trace::end(Some(panic.to_string()))));
            let root = Path::new(root);
            let mut world = world::World::new(root, root.join(core), number(seed));
            world.play(number(seed));
            trace::end(None)
        }
        ["--seed", seed] => {
            let (trace, failure) = Stage::new().play(number(seed), 0);
            print!("{trace}");
            failure.map_or(Ok(()), |why| Err(format!("Seed {seed}: {why}")))
        }
        ["--seeds", seeds] => {
            let (first, end) = seeds.split_once("..").unwrap_or(("0", seeds));
            Stage::new().play_all(number(first)..number(end)).map(drop)
        }
        [] => test(),
        _ => Err("usage: simulation [--seeds COUNT | --seeds FIRST..END | --seed NUMBER]".to_owned()),
    };
    result.map_err(|why| eprintln!("{why}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn test() -> Result<(), String> {
    let (stage, other) = (Stage::new(), Stage::new());
    each(SEEDS_RUN_TWICE, |seed, core| {
        let (first, second) = (stage.play(seed, core).0, other.play(seed, core).0);
        let difference = || first.lines().zip(second.lines()).find(|(first, second)| first != second);
        if first == second { Ok(()) } else { Err(format!("Seed {seed} gave two traces: {:#?}", difference())) }
    })?;
    println!("Each of the seeds {SEEDS_RUN_TWICE:?} gave the same trace twice.");
    let counts = stage.play_all(SEEDS_IN_TESTS)?;
    MUST_COME_ABOUT.iter().try_for_each(|what| counts.get(*what).map(drop).ok_or(format!("There were no {what}.")))
}

fn failed(seed: u64, why: &str) -> String {
    format!("Seed {seed}: {why}\nSee it with: scripts/simulate --seed {seed}")
}

/// On every core, until one fails. It returns the failure of the lowest seed.
fn each(seeds: Range<u64>, check: impl Fn(u64, usize) -> Result<(), String> + Sync) -> Result<(), String> {
    let (seeds, has_failed) = (Mutex::new(seeds), AtomicBool::new(false));
    let next = || seeds.lock().unwrap().next().filter(|_| !has_failed.load(Relaxed));
    let work = |core| {
        let failure = std::iter::from_fn(next).find_map(|seed| Some((seed, check(seed, core).err()?)));
        failure.inspect(|_| has_failed.store(true, Relaxed))
    };
    std::thread::scope(|scope| {
        let cores = 0..std::thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter(cores.map(|core| scope.spawn(move || work(core))));
        workers.into_iter().filter_map(|worker| worker.join().unwrap()).min().map_or(Ok(()), |(_, why)| Err(why))
    })
}

/// A folder with the homes that seeds start from, in memory if that can be had.
struct Stage(tempfile::TempDir);

impl Stage {
    fn new() -> Self {
        let stage = Self(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap());
        assert!(stage.again("--found").stderr(Stdio::inherit()).status().unwrap().success());
        stage
    }

    /// This program, with nothing of the real machine's environment, and no way to its keyring.
    fn again(&self, task: &str) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.arg(task).arg(self.0.path()).env_clear().env("HOME", "/nobody").env("TZ", "UTC");
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/no-bus", self.0.path().display()));
        // The relay logs each fault that it is given; a panic goes into the trace.
        command.envs(std::env::vars().filter(|(name, _)| name == "SABOTAGE")).stderr(Stdio::null());
        command
    }

    /// The trace, and why the seed failed if it did.
    fn play(&self, seed: u64, core: usize) -> (String, Option<String>) {
        let output = self.again("--play").args([seed.to_string(), core.to_string()]).output().unwrap();
        let folder = self.0.path().join(core.to_string());
        std::fs::remove_dir_all(&folder).unwrap();
        let trace = String::from_utf8_lossy(&output.stdout).replace(folder.to_str().unwrap(), "");
        let why = || trace.lines().last().map_or(output.status.to_string(), str::to_owned);
        let failure = (!output.status.success()).then(why);
        (trace, failure)
    }

    fn play_all(&self, seeds: Range<u64>) -> Result<Counts, String> {
        let (counts, started) = (Mutex::new(Counts::new()), Instant::now());
        each(seeds.clone(), |seed, core| {
            let (trace, failure) = self.play(seed, core);
            trace::add_up(&trace, &mut counts.lock().unwrap());
            if seed % 10_000 == 9_999 {
                println!("{} seeds so far", seed + 1 - seeds.start);
            }
            failure.map_or(Ok(()), |why| Err(failed(seed, &why)))
        })?;
        let counts = counts.into_inner().unwrap();
        println!("The seeds {seeds:?} kept every promise, in {:.0?}:", started.elapsed());
        counts.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
        Ok(counts)
    }
}
