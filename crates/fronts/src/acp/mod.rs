//! The ACP front: it stands between an editor and the agent that the editor starts.
//!
//! ```text
//! editor ─▶ proxy: wraps MCP servers, notes conversations and cancels ─────────────────────▶ agent
//! editor ◀─ proxy ◀─ hold: the rules and the person ◀─ permissions, files and terminals ◀─── agent
//! ```
//!
//! One thread reads each side, one writes to the agent, and each call that waits for a person has its own.

mod conversation;
mod editor_calls;
mod hold;
mod mcp_names;
pub(crate) mod options;
pub(crate) mod permission;
mod proxy;
pub(crate) mod reading;
mod servers;
mod steps;
pub(crate) mod tool_call;
pub mod wire;

use std::ffi::OsString;
use std::io::{self, BufReader, IsTerminal, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use countersign_core::text::{one_line, visible};
use countersign_gate::Refusal;
use countersign_home::{Home, process};

use self::proxy::Proxy;
use self::wire::ToAgent;

/// After the agent's input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(50);

/// Runs until the editor leaves or the agent ends, and returns the exit code. A call waits for `timeout`.
pub fn run(home: &Home, program: &OsString, args: &[OsString], timeout: Duration) -> Result<u8, Refusal> {
    let mut command = Command::new(process::runnable(program));
    let unstarted = |error: io::Error| {
        Refusal::BadInput(format!("cannot start the agent {}: {error}", one_line(&program.to_string_lossy(), 200)))
    };
    // An editor signs an agent in by running the same command on a terminal, where no ACP is spoken.
    if io::stdin().is_terminal() {
        return command.args(args).status().map(exit_code).map_err(unstarted);
    }
    countersign_home::socket::allow_many_connections();
    let mut agent = command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(unstarted)?;
    let (input, output) = agent.stdin.take().zip(agent.stdout.take()).expect("both are piped");
    let proxy = Arc::new(Proxy::new(home, timeout, ToAgent::start(input)));

    let (hung_up, hang_ups) = mpsc::channel();
    let (editor_side, editor_hung_up) = (proxy.clone(), hung_up.clone());
    thread::spawn(move || {
        let _ = wire::each_line(io::stdin().lock(), |line| editor_side.take_from_editor(line));
        let _ = editor_hung_up.send(());
    });
    let agent_side = proxy.clone();
    let relaying = thread::spawn(move || {
        let _ = wire::each_line(BufReader::new(output), |line| agent_side.take_from_agent(line));
        let _ = hung_up.send(());
    });

    while matches!(agent.try_wait(), Ok(None)) && hang_ups.recv_timeout(TICK).is_err() {}
    proxy.shut_down();
    if !happens_in_grace(|| !matches!(agent.try_wait(), Ok(None))) {
        process::ask_to_end(&agent);
        if !happens_in_grace(|| !matches!(agent.try_wait(), Ok(None))) {
            let _ = agent.kill();
        }
    }
    // Something that the agent started may keep its output open.
    happens_in_grace(|| relaying.is_finished());
    Ok(agent.wait().map_or(1, exit_code))
}

fn exit_code(status: ExitStatus) -> u8 {
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

fn happens_in_grace(mut has_happened: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !has_happened() {
        if started.elapsed() > GRACE {
            return false;
        }
        thread::sleep(TICK / 10);
    }
    true
}

/// Editors keep an agent's standard error as its log.
pub(crate) fn log(words: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "countersign: {}", visible(&words.to_string()));
}
