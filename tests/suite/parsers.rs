//! The fuzz targets' checks, on their seeds and on seeded changes to those. `scripts/fuzz` searches much further.

#[path = "../../fuzz/checks/mod.rs"]
mod checks;

use std::fs;
use std::path::Path;

use countersign_tests::world::files_in;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const CHANGES_PER_PARSER: usize = 400;

fn holds(target: &str, check: fn(&[u8])) {
    let mut files = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds").join(target));
    files.sort();
    let seeds = Vec::from_iter(files.iter().map(|file| fs::read(file).unwrap()));
    let dice = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    let changed = (0..CHANGES_PER_PARSER).map(|_| {
        let (mut input, donor) = (seeds.choose(dice).unwrap().clone(), seeds.choose(dice).unwrap());
        let mut span = |length: usize| {
            let start = dice.random_range(0..=length);
            start..length.min(start + dice.random_range(0..6))
        };
        input.splice(span(input.len()), donor[span(donor.len())].to_vec());
        input
    });
    for input in seeds.iter().cloned().chain(changed) {
        assert!(std::panic::catch_unwind(|| check(&input)).is_ok(), "on \"{}\"", input.escape_ascii());
    }
}

macro_rules! parsers {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            holds(stringify!($target), checks::$target);
        }
    )*};
}

parsers!(arguments, frames, hooks, letters, mcp, rule_files, rule_sets, shell, sse, tokens);
