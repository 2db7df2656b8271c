//! Finding, starting and ending other programs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use tokio::process::{Child, Command};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenProcess, OpenThread, PROCESS_QUERY_LIMITED_INFORMATION,
    QueryFullProcessImageNameW, ResumeThread, THREAD_SUSPEND_RESUME,
};
use windows_sys::Win32::UI::Shell::ShellExecuteW;
use windows_sys::Win32::UI::WindowsAndMessaging::SW_SHOWNORMAL;

use super::{owned, succeeded, wide};

/// What a program needs of the environment in order to run at all.
pub const BARE_VARIABLES: &[&str] = &["PATH", "PATHEXT", "SystemRoot", "ComSpec", "TEMP", "TMP"];

/// All that can be started without a shell's help.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// The file that a shell would run for `program`, though never one that is merely in the current folder.
pub fn find(program: &Path) -> Option<PathBuf> {
    let complete = |path: PathBuf| match path.extension() {
        Some(given) if EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)) => {
            path.is_file().then_some(path)
        }
        _ => EXTENSIONS.iter().map(|extension| path.with_added_extension(extension)).find(|path| path.is_file()),
    };
    if program.components().count() > 1 {
        return complete(program.to_owned());
    }
    let all = std::env::var_os("PATH")?;
    std::env::split_paths(&all).filter(|folder| folder.is_absolute()).find_map(|folder| complete(folder.join(program)))
}

/// The name under which `Command` finds `program`. By itself it finds only an `.exe`, and `npx` is a `.cmd`.
pub fn runnable(program: impl AsRef<OsStr>) -> OsString {
    let program = Path::new(program.as_ref());
    let starts_at_folder = program.is_relative() && program.components().count() > 1;
    if starts_at_folder { program.into() } else { find(program).unwrap_or_else(|| program.into()).into() }
}

/// For a program that the person is not meant to see, and that would otherwise get a console window.
pub fn unseen(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NO_WINDOW)
}

/// A program and all that it starts. They end when this is dropped, and so also when this process is killed.
pub struct Group(OwnedHandle);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        let (kind, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: null asks for default security and no name, and `limits` is of the kind and size that are given.
        let job = unsafe {
            let job = owned(CreateJobObjectW(null(), null()))?;
            succeeded(SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), size))?;
            job
        };
        // It is held still until it is in the job, so that nothing which it starts is left out.
        let mut child = command.creation_flags(CREATE_NO_WINDOW | CREATE_SUSPENDED).spawn()?;
        let (process, id) = child.raw_handle().zip(child.id()).ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: both handles are open.
        let assigned = succeeded(unsafe { AssignProcessToJobObject(job.as_raw_handle(), process) });
        assigned.and_then(|()| resume(id)).inspect_err(|_| drop(child.start_kill()))?;
        Ok((child, Self(job)))
    }

    /// Windows has no polite signal. Closing a program's input is all the asking there is.
    pub fn ask_to_end(&self) {}

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    pub fn is_running(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (kind, size) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: `counts` is of the kind and size that are given.
        unsafe { QueryInformationJobObject(self.0.as_raw_handle(), kind, (&raw mut counts).cast(), size, null_mut()) };
        counts.ActiveProcesses > 0
    }
}

fn resume(process: u32) -> io::Result<()> {
    let mut entry = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..THREADENTRY32::default() };
    // SAFETY: `entry` states its own size, and each handle is open while it is used.
    unsafe {
        let threads = owned(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        succeeded(Thread32First(threads.as_raw_handle(), &mut entry))?;
        while entry.th32OwnerProcessID != process {
            succeeded(Thread32Next(threads.as_raw_handle(), &mut entry))?;
        }
        let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
        succeeded((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}

/// See [`Group::ask_to_end`].
pub fn ask_to_end(_: &std::process::Child) {}

/// Has `command` take this process's place, as nearly as Windows can. It returns only if that fails.
pub fn hand_over(command: &mut std::process::Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// From now on, a request to end this process only completes the result.
pub fn end_wanted() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut stop, mut shut_down) = (ctrl_c()?, ctrl_break()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = stop.recv() => {}
            _ = shut_down.recv() => {}
        }
    })
}

/// The same for the closing of its terminal.
pub fn terminal_closed() -> io::Result<impl Future<Output = ()>> {
    let mut closed = ctrl_close()?;
    Ok(async move { closed.recv().await.unwrap_or(()) })
}

pub fn name_of(process: u32) -> Option<String> {
    let (mut path, mut length) = ([0; 1024], 1024);
    // SAFETY: `length` is the buffer's, and becomes that of the text.
    unsafe {
        let process = owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, process)).ok()?;
        succeeded(QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &mut length)).ok()?;
    }
    String::from_utf16_lossy(path.get(..length as usize)?).rsplit('\\').next().map(str::to_owned)
}

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_else(|_| "Windows".into())
}

/// Opens an http or https address in the person's browser. The system would as gladly run a program.
pub fn open_page(url: &str) -> io::Result<()> {
    /// Lower results are errors.
    const OPENED: usize = 33;
    if !url.starts_with("https://") && !url.starts_with("http://") {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let (verb, url) = (wide("open"), wide(url));
    // SAFETY: both strings are terminated.
    let result = unsafe { ShellExecuteW(null_mut(), verb.as_ptr(), url.as_ptr(), null(), null(), SW_SHOWNORMAL) };
    succeeded((result.addr() >= OPENED).into())
}

/// Since the machine started, with the time that it has slept.
pub fn uptime() -> Option<std::time::Duration> {
    // SAFETY: it takes nothing, and cannot fail.
    let milliseconds = unsafe { windows_sys::Win32::System::SystemInformation::GetTickCount64() };
    Some(std::time::Duration::from_millis(milliseconds))
}

/// What differs between two containers or virtual machines that were started from one image.
pub fn instance() -> String {
    host_name()
}
