//! Processes that outlive the gate that starts them.
//!
//! `Command` would pass on every handle that the gate inherited, and an agent waits until a hook's output is closed.

use std::ffi::{OsStr, OsString, c_void};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Environment::{CreateEnvironmentBlock, DestroyEnvironmentBlock};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DETACHED_PROCESS,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW,
    UpdateProcThreadAttribute,
};

use super::{owned, security, succeeded, wide};

/// Has a desktop start itself again and end, so that it is no descendant of a hook, whose whole tree an agent may kill.
const HAND_OVER: &str = "COUNTERSIGN_HAND_OVER";

/// Starts this program again, whole, with no input or output. Without `errors` it shares this one's standard error.
pub fn start_self(args: &[&OsStr], errors: Option<File>) -> io::Result<()> {
    let own = io::stderr();
    start(
        &crate::program::whole(crate::program::current()?),
        args,
        None,
        errors.as_ref().map_or(own.as_handle(), File::as_handle),
    )
}

pub(crate) fn start_desktop(program: &Path, args: &[&OsStr], errors: File) -> io::Result<()> {
    let environment = [wide(format!("{HAND_OVER}=1")), environment_at_login()?].concat();
    start(program, args, Some(&environment), errors.as_handle())
}

/// `None` unless its standard error shows that the desktop has ended.
pub(crate) fn why_desktop_ended(errors: &str) -> Option<&str> {
    errors.strip_suffix('\n')?.lines().last()
}

/// It must be the first thing that a background process does.
pub fn detach() {
    if std::env::var_os(HAND_OVER).is_some() {
        // SAFETY: on Windows the environment may be changed at any time.
        unsafe { std::env::remove_var(HAND_OVER) };
        let args: Vec<_> = std::env::args_os().skip(1).collect();
        if start_self(&args.iter().map(OsString::as_os_str).collect::<Vec<_>>(), None).is_ok() {
            std::process::exit(0);
        }
    }
}

/// This process's own may be a repository's.
fn environment_at_login() -> io::Result<Vec<u16>> {
    let (token, mut block) = (security::own_token()?, null_mut::<c_void>());
    // SAFETY: on success the block is a run of strings that ends in two zeros, and is ours to free.
    unsafe {
        succeeded(CreateEnvironmentBlock(&mut block, token.as_raw_handle(), 0))?;
        let text = block.cast::<u16>();
        let length = (0..).take_while(|at| *text.add(*at) != 0 || *text.add(at + 1) != 0).count() + 2;
        let copy = std::slice::from_raw_parts(text, length).to_vec();
        DestroyEnvironmentBlock(block);
        Ok(copy)
    }
}

/// In quotes, backslashes are plain text unless a quote follows them.
fn command_line<'a>(words: impl Iterator<Item = &'a OsStr>) -> Vec<u16> {
    let [quote, backslash, space] = [b'"', b'\\', b' '].map(u16::from);
    let mut line = Vec::new();
    for word in words {
        line.push(quote);
        let mut run = 0;
        for unit in word.encode_wide() {
            if unit == quote {
                line.extend(std::iter::repeat_n(backslash, run + 1));
            }
            run = if unit == backslash { run + 1 } else { 0 };
            line.push(unit);
        }
        line.extend(std::iter::repeat_n(backslash, run).chain([quote, space]));
    }
    line.push(0);
    line
}

fn start(program: &Path, args: &[&OsStr], environment: Option<&[u16]>, errors: BorrowedHandle<'_>) -> io::Result<()> {
    let (nothing, errors) = (File::options().read(true).write(true).open("NUL")?, errors.try_clone_to_owned()?);
    let handles = [nothing.as_raw_handle(), errors.as_raw_handle()];
    let mut line = command_line([program.as_os_str()].into_iter().chain(args.iter().copied()));
    // A folder that a process works in cannot be removed.
    let (folder, program) = (wide(program.ancestors().last().unwrap_or(program)), wide(program));
    let environment = environment.map_or(null(), |block| block.as_ptr().cast());
    let flags = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;

    // Several times what a list with one attribute takes.
    let mut room = [0_usize; 32];
    let (list, mut size) = (room.as_mut_ptr().cast(), size_of_val(&room));
    let mut setup = STARTUPINFOEXW { lpAttributeList: list, ..STARTUPINFOEXW::default() };
    let plain = &mut setup.StartupInfo;
    (plain.cb, plain.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
    (plain.hStdInput, plain.hStdOutput, plain.hStdError) = (handles[0], handles[0], handles[1]);
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: every string is terminated, and the list, the handles and the block outlive the calls that read them.
    unsafe {
        for handle in handles {
            succeeded(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        }
        succeeded(InitializeProcThreadAttributeList(list, 1, 0, &mut size))?;
        let (only, which, bytes) =
            (PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize, handles.as_ptr(), size_of_val(&handles));
        succeeded(UpdateProcThreadAttribute(list, 0, only, which.cast(), bytes, null_mut(), null()))?;
        let mut create = |flags| {
            let (program, line, folder, setup) =
                (program.as_ptr(), line.as_mut_ptr(), folder.as_ptr(), &raw const setup);
            succeeded(CreateProcessW(
                program,
                line,
                null(),
                null(),
                1,
                flags,
                environment,
                folder,
                setup.cast(),
                &mut started,
            ))
        };
        // An agent may keep its hooks in a job, which may or may not let a process out.
        let created = create(flags | CREATE_BREAKAWAY_FROM_JOB).or_else(|_| create(flags));
        DeleteProcThreadAttributeList(list);
        created?;
        drop((owned(started.hProcess), owned(started.hThread)));
    }
    Ok(())
}

/// Always, since a process does not inherit a lock here. Of several that start, all but one end again.
pub fn may_start_with(_: &File) -> bool {
    true
}

pub fn has_started() {}
