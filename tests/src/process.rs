//! Child processes that end with the test.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_has, eventually};

const NOBODY: u32 = 65_534;

/// For a program that is not meant to run as root.
pub fn unprivileged(command: &mut Command) -> &mut Command {
    if geteuid().is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

/// A throw-away folder for an [`unprivileged`] program.
pub fn folder_of_nobody() -> TempDir {
    let folder = tempfile::Builder::new().prefix("cs-test-").tempdir().unwrap();
    if geteuid().is_root() {
        std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    folder
}

pub struct Running {
    pub child: Child,
    out: Arc<Mutex<Vec<u8>>>,
    err: Arc<Mutex<Vec<u8>>>,
    readers: Vec<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

fn collect(mut source: impl Read + Send + 'static, into: Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut chunk = vec![0; 1 << 16];
        while let Ok(count @ 1..) = source.read(&mut chunk) {
            into.lock().unwrap().extend(&chunk[..count]);
        }
    })
}

fn text(bytes: &Mutex<Vec<u8>>) -> String {
    String::from_utf8_lossy(&bytes.lock().unwrap()).into_owned()
}

impl Running {
    /// Its standard input stays open.
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let (out, err) = (Arc::default(), Arc::default());
        let readers = vec![
            collect(child.stdout.take().unwrap(), Arc::clone(&out)),
            collect(child.stderr.take().unwrap(), Arc::clone(&err)),
        ];
        Self { child, out, err, readers }
    }

    /// Writes `input`, then closes its standard input.
    pub fn fed(command: &mut Command, input: impl Into<Vec<u8>>) -> Self {
        let (mut running, input) = (Self::start(command), input.into());
        let mut stdin = running.child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&input));
        running
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn type_text(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn out(&self) -> String {
        text(&self.out)
    }

    pub fn err(&self) -> String {
        text(&self.err)
    }

    /// The next whole line of output from byte `from` on.
    pub fn line_from(&self, from: usize) -> Option<String> {
        let out = self.out.lock().unwrap();
        let length = out[from..].iter().position(|byte| *byte == b'\n')?;
        Some(String::from_utf8_lossy(&out[from..=from + length]).into_owned())
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        let status = eventually("a process to end", || self.child.try_wait().unwrap());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Ended { code: status.code(), out: self.out(), err: self.err() }
    }
}

/// Dropping one is `kill -9`.
impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() && !self.err().is_empty() {
            eprintln!("a process had said: {}", self.err());
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", countersign_core::text::abridge(&format!("{self:?}"), 4000));
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert_has(&format!("{}{}", self.out, self.err), words);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// For a hook: that it told Claude Code to `allow` or `deny`.
    #[track_caller]
    pub fn decides(self, decision: &str) -> Self {
        let output: Value = serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no decision in {self:?}"));
        assert_eq!(output["hookSpecificOutput"]["permissionDecision"], decision, "{self:?}");
        self.exits(0)
    }
}
