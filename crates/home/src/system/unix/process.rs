//! Finding, starting and ending other programs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

/// What a program needs of the environment in order to run at all.
pub const BARE_VARIABLES: &[&str] = &["PATH"];

/// The file that a shell would run for `program`.
pub fn find(program: &Path) -> Option<PathBuf> {
    let can_run =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if program.as_os_str().as_encoded_bytes().contains(&b'/') {
        return Some(program.to_owned()).filter(can_run);
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(can_run)
}

/// The name under which `Command` finds `program`.
pub fn runnable(program: impl AsRef<OsStr>) -> OsString {
    program.as_ref().to_owned()
}

/// For a program that the person is not meant to see.
pub fn unseen(command: &mut Command) -> &mut Command {
    command
}

/// Has `command` take this process's place. It returns only if that fails.
pub fn hand_over(command: &mut std::process::Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

/// A program and all that it starts.
pub struct Group(Option<Pid>);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let group = Self(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        Ok((child, group))
    }

    pub fn ask_to_end(&self) {
        self.0.map(|group| kill_process_group(group, Signal::TERM));
    }

    pub fn kill(&self) {
        self.0.map(|group| kill_process_group(group, Signal::KILL));
    }

    pub fn is_running(&self) -> bool {
        self.0.is_some_and(|group| test_kill_process_group(group).is_ok())
    }
}

pub fn ask_to_end(child: &std::process::Child) {
    let _ = kill_process(Pid::from_child(child), Signal::TERM);
}

/// From now on, a request to end this process only completes the result.
pub fn end_wanted() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// The same for the closing of its terminal.
pub fn terminal_closed() -> io::Result<impl Future<Output = ()>> {
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move { hang_up.recv().await.unwrap_or(()) })
}

#[cfg(not(target_os = "macos"))]
pub fn name_of(process: u32) -> Option<String> {
    std::fs::read_to_string(format!("/proc/{process}/comm")).ok()
}

#[cfg(target_os = "macos")]
pub fn name_of(process: u32) -> Option<String> {
    let mut name = [0_u8; 64];
    // SAFETY: it writes no more than the length that it is given.
    #[allow(unsafe_code)]
    let length = unsafe { libc::proc_name(process.try_into().ok()?, name.as_mut_ptr().cast(), name.len() as u32) };
    Some(String::from_utf8_lossy(name.get(..usize::try_from(length).ok()?)?).into_owned())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Since the machine started, with the time that it has slept.
#[cfg(not(target_os = "macos"))]
pub fn uptime() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/uptime").ok()?;
    Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
}

#[cfg(target_os = "macos")]
pub fn uptime() -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`.
    #[allow(unsafe_code)]
    let failed = unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    (failed == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// What differs between two containers or virtual machines that were started from one image.
pub fn instance() -> String {
    // A Mac changes its name with its network.
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    boot.unwrap_or_default() + &if cfg!(target_os = "macos") { String::new() } else { host_name() }
}

/// Opens an http or https address in the person's browser.
pub fn open_page(url: &str) -> io::Result<()> {
    let mut opener = std::process::Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    opener.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}
