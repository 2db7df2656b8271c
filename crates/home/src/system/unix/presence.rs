//! Whether the person is at an agent's terminal. A terminal's file says when it was last typed in, as `w` shows it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use crate::{Attention, files, processes};

/// Linux moves a terminal's time on only every so many seconds.
const STEP_SECONDS: i64 = 8;
const JUST_TYPED: Duration = Duration::from_secs(20);
/// Someone who has typed nothing for this long may have left the window in front and walked away.
const READING: Duration = Duration::from_secs(120);
const DESKTOP_REPLIES_IN: Duration = Duration::from_millis(500);
/// With one of these set, the window that shows the terminal is no ancestor of the agent.
const DETACHED: [&str; 5] = ["TMUX", "STY", "ZELLIJ", "SSH_CONNECTION", "WAYLAND_DISPLAY"];

/// The terminal of the agent whose hook this is, if it has one, and when that was last typed in.
pub struct Presence(Option<(PathBuf, SystemTime)>);

impl Presence {
    pub fn find() -> Self {
        let terminal = processes::starter().and_then(|agent| terminal_of(agent.id));
        Self(terminal.and_then(|terminal| Some((terminal.clone(), typed_in(&terminal)?))))
    }

    fn idle(&self) -> Option<Duration> {
        self.0.as_ref().map(|(_, typed)| typed.elapsed().unwrap_or_default())
    }

    pub fn attention(&self) -> Attention {
        let Some(((terminal, _), idle)) = self.0.as_ref().zip(self.idle()).filter(|(_, idle)| *idle < READING) else {
            return Attention::Elsewhere;
        };
        match is_in_front() {
            // One window may have many tabs.
            Some(true) if is_last_typed_in(terminal) => Attention::Here,
            None if idle < JUST_TYPED => Attention::Likely,
            _ => Attention::Elsewhere,
        }
    }

    /// Whether they would be kept waiting if the agent were.
    pub fn is_in_use(&self) -> bool {
        self.idle().is_some_and(|idle| idle < JUST_TYPED) || self.attention().is_watching()
    }

    /// Whether they have touched the terminal since it was found. An agent with no prompt leaves their keys unread.
    pub fn has_returned(&self) -> bool {
        let Some((terminal, typed)) = &self.0 else { return false };
        let opened = rustix::fs::open(terminal, OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK, Mode::empty());
        typed_in(terminal) != Some(*typed) || opened.and_then(rustix::io::ioctl_fionread).is_ok_and(|unread| unread > 0)
    }
}

fn typed_in(terminal: &Path) -> Option<SystemTime> {
    terminal.metadata().and_then(|about| about.accessed()).ok()
}

fn is_terminal(path: &Path) -> bool {
    path.to_str().is_some_and(|path| {
        ["/dev/pts/", "/dev/ttys"]
            .iter()
            .any(|start| path.strip_prefix(start).is_some_and(|n| n.parse::<u32>().is_ok()))
    })
}

fn terminal_of(process: u32) -> Option<PathBuf> {
    if cfg!(target_os = "macos") {
        let name = output_of("/bin/ps", &["-o", "tty=", "-p", &process.to_string()])?;
        return Some(Path::new("/dev").join(name.trim())).filter(|path| is_terminal(path));
    }
    let mut streams = (0..3).filter_map(|stream| std::fs::read_link(format!("/proc/{process}/fd/{stream}")).ok());
    streams.find(|path| is_terminal(path) || path.to_string_lossy().starts_with("/dev/tty"))
}

fn is_last_typed_in(terminal: &Path) -> bool {
    let Ok(ours) = terminal.metadata() else { return false };
    let others = files::listing(terminal.parent().unwrap_or(terminal)).into_iter().filter(|path| is_terminal(path));
    let mut others = others.filter_map(|path| path.metadata().ok()).filter(|other| other.uid() == ours.uid());
    others.all(|other| other.atime() / STEP_SECONDS <= ours.atime() / STEP_SECONDS)
}

/// Whether the program that shows the terminal has the keyboard. `None` where the desktop does not tell.
fn is_in_front() -> Option<bool> {
    if DETACHED.iter().any(|name| std::env::var_os(name).is_some()) {
        return None;
    }
    if cfg!(target_os = "macos") {
        let (ours, front) = (std::env::var("__CFBundleIdentifier").ok()?, output_of("/usr/bin/lsappinfo", &["front"])?);
        let about = output_of("/usr/bin/lsappinfo", &["info", "-only", "bundleid", front.trim()])?;
        return Some(about.contains(&format!("\"{ours}\"")));
    }
    std::env::var_os("DISPLAY")?;
    let last_word = |args: &[&str]| Some(output_of("xprop", args)?.split_whitespace().last()?.to_owned());
    let active = output_of("xprop", &["-root", "_NET_ACTIVE_WINDOW"])?;
    let active = active.split([' ', ',', '\n']).find(|word| word.starts_with("0x"))?;
    let window = u64::from_str_radix(&active[2..], 16).ok()?;
    if window == 0 {
        return Some(false);
    }
    if std::env::var("WINDOWID").is_ok_and(|ours| ours.parse() == Ok(window)) {
        return Some(true);
    }
    let owner: u32 = last_word(&["-id", active, "_NET_WM_PID"])?.parse().ok()?;
    Some(processes::Processes::default().ancestors(std::process::id()).any(|ancestor| ancestor.id == owner))
}

/// `None` if it fails or is slow.
fn output_of(program: &str, args: &[&str]) -> Option<String> {
    let (mut command, (done, result)) = (Command::new(program), std::sync::mpsc::channel());
    command.args(args).stdin(Stdio::null());
    std::thread::Builder::new().spawn(move || drop(done.send(command.output()))).ok()?;
    let output = result.recv_timeout(DESKTOP_REPLIES_IN).ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
