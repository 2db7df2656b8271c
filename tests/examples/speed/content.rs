//! How often the content check speaks up about ordinary code and prose, each file passed as a tool's argument.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use countersign_core::arguments::Arguments;
use countersign_core::content;
use countersign_tests::tool;
use countersign_tests::world::files_in;

const LONGEST_FILE: usize = 1 << 20;

pub fn run() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let cargo_home =
        std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let folders =
        [cargo_home.join("registry/src"), project.join("node_modules"), tool("mcp"), tool("python"), tool("peers")];
    let files: Vec<_> = folders.iter().flat_map(|folder| files_in(folder)).collect();
    for (kind, extensions) in [
        ("Rust and C", "rs c h"),
        ("JavaScript and TypeScript", "js mjs cjs ts mts cts"),
        ("Python", "py pyi"),
        ("settings and data", "json toml yaml yml"),
        ("prose", "md rst txt"),
    ] {
        let is_of_kind =
            |file: &&PathBuf| file.extension().is_some_and(|own| extensions.split(' ').any(|listed| own == listed));
        let (mut count, mut bytes, mut alarms, mut took) = (0, 0, 0, Duration::ZERO);
        for file in files.iter().filter(is_of_kind) {
            let Some(text) = std::fs::read_to_string(file).ok().filter(|text| text.len() <= LONGEST_FILE) else {
                continue;
            };
            let (args, started) = (Arguments::from_strings([("content", text.as_str())]).unwrap(), Instant::now());
            let found = content::screen(&args, &[]).unwrap();
            (count, bytes, took) = (count + 1, bytes + text.len(), took + started.elapsed());
            if let Some(found) = found {
                alarms += 1;
                eprintln!("  {}: {}", file.display(), found.places[0]);
            }
        }
        let (megabytes, name) = (bytes as f64 / 1e6, format!("content check, {kind}"));
        println!(
            "{name:<52} {alarms} of {count} files   {megabytes:.0} MB at {:.0} MB/s",
            megabytes / took.as_secs_f64()
        );
    }
}
