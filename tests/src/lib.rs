//! The rig for black-box tests and benchmarks: it runs the built binaries in throw-away folders, as a user would.

pub mod acp;
pub mod agents;
pub mod browser;
pub mod claude;
pub mod clock;
pub mod console;
pub mod desktop;
pub mod history;
pub mod http;
pub mod impostor;
pub mod isolation;
pub mod mailroom;
pub mod mcp_client;
pub mod mcp_server;
pub mod network;
pub mod phone;
pub mod phone_app;
pub mod postgres;
pub mod process;
pub mod responses;
pub mod task;
pub mod throttle;
pub mod traffic;
pub mod wayland;
pub mod window;
pub mod world;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long anything may take before a test fails. It is not a measure of speed.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// A binary from the same build as the running test.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is missing; run `cargo build --workspace` first", path.display());
    path
}

pub fn rig(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("rig").join(name)
}

/// A path among the programs that `scripts/install-test-tools` installs.
pub fn tool(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join("target/tools").join(path)
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected {wanted:?} in:\n{}", countersign_core::text::abridge(text, 4000));
}
