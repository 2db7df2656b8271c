//! This process's standard streams, and who is at their other end.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;

use tokio::io::{AsyncRead, AsyncWrite};
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_PIPE_LOCAL_INFORMATION, FilePipeLocalInformation, NtQueryInformationFile,
};
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{STATUS_PIPE_DISCONNECTED, WAIT_OBJECT_0};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};
use windows_sys::Win32::System::Console::{
    ATTACH_PARENT_PROCESS, AttachConsole, ENABLE_VIRTUAL_TERMINAL_PROCESSING, FlushConsoleInputBuffer, GetConsoleMode,
    SetConsoleMode,
};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

use super::owned;

/// The state of a pipe whose other end has been closed.
const FILE_PIPE_CLOSING_STATE: u32 = 4;

pub fn input() -> io::Result<Box<dyn AsyncRead + Unpin + Send>> {
    Ok(Box::new(tokio::io::stdin()))
}

pub fn output() -> io::Result<Box<dyn AsyncWrite + Unpin + Send>> {
    Ok(Box::new(tokio::io::stdout()))
}

/// The program that started this one to read its output.
pub struct Reader {
    parent: Option<OwnedHandle>,
}

impl Reader {
    pub fn find() -> Self {
        let mut about = PROCESS_BASIC_INFORMATION::default();
        let (kind, size) = (ProcessBasicInformation, size_of_val(&about) as u32);
        // SAFETY: `about` is of the kind and size that are given. If it stays zero, no process is opened.
        let parent = unsafe {
            NtQueryInformationProcess(GetCurrentProcess(), kind, (&raw mut about).cast(), size, null_mut());
            owned(OpenProcess(PROCESS_SYNCHRONIZE, 0, about.InheritedFromUniqueProcessId as u32))
        };
        Self { parent: parent.ok() }
    }

    /// Never, if the output is a terminal or a file.
    pub fn has_left(&self) -> bool {
        let (out, mut status) = (io::stdout().as_raw_handle(), IO_STATUS_BLOCK::default());
        let mut pipe = FILE_PIPE_LOCAL_INFORMATION::default();
        let (kind, size) = (FilePipeLocalInformation, size_of_val(&pipe) as u32);
        // SAFETY: `pipe` is of the kind and size that are given, and the handles are only looked at.
        unsafe {
            if GetFileType(out) != FILE_TYPE_PIPE {
                return false;
            }
            let result = NtQueryInformationFile(out, &mut status, (&raw mut pipe).cast(), size, kind);
            let has_hung_up = result == STATUS_PIPE_DISCONNECTED || pipe.NamedPipeState == FILE_PIPE_CLOSING_STATE;
            // An agent that cancels may end only the shell that started this process.
            let has_ended = |parent: &OwnedHandle| WaitForSingleObject(parent.as_raw_handle(), 0) == WAIT_OBJECT_0;
            has_hung_up || self.parent.as_ref().is_some_and(has_ended)
        }
    }
}

/// Whether nobody can read the output.
pub fn is_output_lost() -> bool {
    io::stdout().as_raw_handle().is_null()
}

pub fn discard_typed_input() {
    // SAFETY: it fails on a handle that is not a console's.
    unsafe { FlushConsoleInputBuffer(io::stdin().as_raw_handle()) };
}

/// Whether the output is a terminal that takes escape codes, which a console does once it is asked to.
pub fn shows_colour() -> bool {
    let (out, mut mode) = (io::stdout().as_raw_handle(), 0);
    // SAFETY: both fail on a handle that is not a console's.
    unsafe {
        GetConsoleMode(out, &mut mode) != 0 && SetConsoleMode(out, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0
    }
}

/// Lets a windowed program print to the terminal that it was started from.
pub fn use_starters_terminal() {
    // SAFETY: it takes no pointers.
    unsafe { AttachConsole(ATTACH_PARENT_PROCESS) };
}
