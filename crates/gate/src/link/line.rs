//! A gate's side of the link: starting it, and talking to it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use countersign_core::message::Request;
use countersign_home::files::{self, FileContext};
use countersign_home::socket;

use super::{LOCK, News, SOCKET};
use crate::{Refusal, Sandbox};

const FETCH_PATIENCE: Duration = Duration::from_millis(950);
const LOG: &str = "link.log";

pub fn ensure_running(sandbox: &Sandbox) -> Result<(), Refusal> {
    start(sandbox).map(drop)
}

/// Starts a link unless one is running. If several start at once, all but one end again.
fn start(sandbox: &Sandbox) -> Result<Option<Child>, Refusal> {
    if File::open(sandbox.path(LOCK)).is_ok_and(|lock| files::is_locked(&lock)) {
        return Ok(None);
    }
    let log = sandbox.path(LOG);
    let errors = files::private().create(true).truncate(true).open(&log).doing("write", &log)?;
    let spawn = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("link").arg("--home").arg(sandbox.home.path()).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors).spawn()
    };
    spawn().map(Some).map_err(|error| Refusal::Failed(format!("cannot start the link to the relay: {error}")))
}

/// Gives the link up to a second to bring the copy of the rules up to date.
pub fn fetch_rules(sandbox: &Sandbox) {
    let started = Instant::now();
    if let Ok(Some(mut line)) = Line::open(sandbox, FETCH_PATIENCE) {
        let _ = line.next(FETCH_PATIENCE.saturating_sub(started.elapsed()));
    }
}

pub struct Line {
    reader: BufReader<UnixStream>,
    partial: Vec<u8>,
}

impl Line {
    /// `None` if no link listens within `patience`.
    pub fn open(sandbox: &Sandbox, patience: Duration) -> Result<Option<Self>, Refusal> {
        let (started, mut child) = (Instant::now(), None::<Child>);
        while started.elapsed() < patience {
            if let Ok(stream) = socket::connect(&sandbox.path(SOCKET)) {
                return Ok(Some(Self { reader: BufReader::new(stream), partial: Vec::new() }));
            }
            match child.as_mut().map(Child::try_wait) {
                Some(Ok(None)) => {}
                Some(Ok(Some(status))) if status.code().is_some_and(|code| code != 0) => {
                    let said = std::fs::read_to_string(sandbox.path(LOG)).unwrap_or_default();
                    return Err(Refusal::Failed(format!("the link to the relay would not start ({})", said.trim())));
                }
                _ => child = start(sandbox)?,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(None)
    }

    /// `None` if the link went away.
    pub fn submit(mut self, request: &Request, patience: Duration) -> Option<Self> {
        let stream = self.reader.get_mut();
        stream.set_write_timeout(Some(patience)).and_then(|()| stream.write_all(&socket::line(request))).ok()?;
        Some(self)
    }

    /// `None` if nothing came within `patience`.
    pub fn next(&mut self, patience: Duration) -> io::Result<Option<News>> {
        self.reader.get_ref().set_read_timeout(Some(patience.max(Duration::from_millis(1))))?;
        match self.reader.read_until(b'\n', &mut self.partial) {
            Ok(_) => Ok(Some(serde_json::from_slice(&std::mem::take(&mut self.partial))?)),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
