//! A gate's side of the link: starting it, and talking to it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use countersign_core::message::Request;
use countersign_home::files::{self, FileContext};
use countersign_home::{Home, background, socket};

use super::{LOCK, News, SEND_HISTORY, SOCKET};
use crate::{Refusal, Sandbox};

const FETCH_TIMEOUT: Duration = Duration::from_millis(950);
const START_TIMEOUT: Duration = Duration::from_millis(500);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(1);
const SLOWEST_LOOK: Duration = Duration::from_millis(100);
const LOG: &str = "link.log";

pub fn ensure_running(sandbox: &Sandbox) -> Result<(), Refusal> {
    start(sandbox).map(drop)
}

pub fn is_running(sandbox_folder: &Path) -> bool {
    File::open(sandbox_folder.join(LOCK)).is_ok_and(|lock| files::is_locked(&lock))
}

/// Starts a link unless one is running or starting, and returns whether it did.
fn start(sandbox: &Sandbox) -> Result<bool, Refusal> {
    if is_running(sandbox.folder()) {
        return Ok(false);
    }
    let log = sandbox.path(LOG);
    let errors = files::open_lock(&log)?;
    // On a busy machine a link is slow to start, and every gate that waits would otherwise add another.
    if !background::may_start_with(&errors) || is_running(sandbox.folder()) {
        return Ok(false);
    }
    errors.set_len(0).doing("write", &log)?;
    spawn(&sandbox.home, &["link"], Some(errors)).map(|()| true)
}

/// Has a running link send the journal now, and returns whether there is one.
pub fn nudge(sandbox: &Sandbox) -> bool {
    socket::connect(&sandbox.path(SOCKET)).is_ok()
}

/// If the sandbox may be about to end, gives the relay a moment to store the journal. Returns whether it did.
pub fn deliver_if_ending(sandbox: &Sandbox) -> bool {
    if !sandbox.may_end_soon.swap(false, Relaxed) || !super::is_connected(sandbox.folder()) {
        return false;
    }
    let Ok(mut stream) = socket::connect(&sandbox.path(SOCKET)) else { return false };
    if stream.write_all(format!("{SEND_HISTORY}\n").as_bytes()).is_ok() {
        let (mut line, started) = (LinkStream { reader: BufReader::new(stream), partial: Vec::new() }, Instant::now());
        while let Some(left) = DELIVERY_TIMEOUT.checked_sub(started.elapsed())
            && let Ok(Some(News::Rules | News::Discarded { .. })) = line.next(left)
        {}
    }
    true
}

/// Hands over to a process that is no descendant of the gate, since an agent that cancels a hook kills its whole tree.
pub fn hand_over(home: &Home) -> Result<(), Refusal> {
    background::detach();
    spawn(home, &["link", "--detached"], None)
}

fn spawn(home: &Home, args: &[&str], errors: Option<File>) -> Result<(), Refusal> {
    let args: Vec<_> = args.iter().chain(&["--home"]).map(OsStr::new).chain([home.path().as_os_str()]).collect();
    background::start_self(&args, errors)
        .map_err(|error| Refusal::Failed(format!("cannot start the link to the relay: {error}")))
}

/// Unless the copy of the rules is being kept up to date, gives the link up to a second to see to that.
pub fn refresh_rules(sandbox: &Sandbox) {
    if has_current_rules(sandbox) {
        return;
    }
    // Its first call may well be its last.
    sandbox.expect_to_end_soon();
    let started = Instant::now();
    if let Ok(Some(mut line)) = LinkStream::open(sandbox, FETCH_TIMEOUT) {
        let _ = line.next(FETCH_TIMEOUT.saturating_sub(started.elapsed()));
    }
}

pub fn has_current_rules(sandbox: &Sandbox) -> bool {
    sandbox.is_local || sandbox.was_just_connected() || super::is_connected(sandbox.folder())
}

pub struct LinkStream {
    reader: BufReader<socket::Stream>,
    partial: Vec<u8>,
}

impl LinkStream {
    /// `None` if no link listens within `timeout`.
    pub fn open(sandbox: &Sandbox, timeout: Duration) -> Result<Option<Self>, Refusal> {
        let (started, mut last_start) = (Instant::now(), None::<Instant>);
        while started.elapsed() < timeout {
            if let Ok(stream) = socket::connect(&sandbox.path(SOCKET)) {
                return Ok(Some(Self { reader: BufReader::new(stream), partial: Vec::new() }));
            }
            if last_start.is_none_or(|last| last.elapsed() > START_TIMEOUT) {
                let said = last_start.and_then(|_| std::fs::read_to_string(sandbox.path(LOG)).ok());
                if let Some(said) = said.filter(|said| !said.is_empty()) {
                    return Err(Refusal::Failed(format!("the link to the relay would not start ({})", said.trim())));
                }
                last_start = start(sandbox)?.then(Instant::now);
            }
            std::thread::sleep((started.elapsed() / 16).clamp(Duration::from_millis(1), SLOWEST_LOOK));
        }
        Ok(None)
    }

    pub fn submit(&mut self, request: &Request, timeout: Duration) -> io::Result<()> {
        let stream = self.reader.get_mut();
        stream.set_write_timeout(Some(timeout))?;
        stream.write_all(&socket::line(request))
    }

    /// `None` if nothing came within `timeout`.
    pub fn next(&mut self, timeout: Duration) -> io::Result<Option<News>> {
        self.reader.get_ref().set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
        match self.reader.read_until(b'\n', &mut self.partial) {
            Ok(_) => Ok(Some(serde_json::from_slice(&std::mem::take(&mut self.partial))?)),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
