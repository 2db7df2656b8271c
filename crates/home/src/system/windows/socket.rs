//! Named pipes that only their owner may open, and only from this machine.
//!
//! Every user shares one namespace of pipes. So each listener takes a random name, which it keeps in a private file
//! where a socket would be, and a client checks whose pipe it has reached.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use countersign_core::id::Nonce;
pub use tokio::net::windows::named_pipe::NamedPipeServer as Peer;
use tokio::net::windows::named_pipe::ServerOptions;
use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_IO_PENDING, ERROR_OPERATION_ABORTED, ERROR_PIPE_BUSY, HANDLE, WAIT_OBJECT_0,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, ReadFile, SECURITY_IDENTIFICATION, WriteFile};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::WaitNamedPipeW;
use windows_sys::Win32::System::Threading::{CreateEventW, INFINITE, WaitForSingleObject};
use windows_sys::core::BOOL;

use super::security::{self, Access};
use super::{is_error, owned, succeeded, wide};

/// How long a client waits for its turn, while the listener takes others.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_BYTES_AT_ONCE: usize = 1 << 20;

fn pipe_name(nonce: Nonce) -> String {
    format!(r"\\.\pipe\countersign-{nonce}")
}

pub fn connect(path: &Path) -> io::Result<Stream> {
    let name = pipe_name(fs::read_to_string(path)?.parse().map_err(|_| ErrorKind::NotFound)?);
    let mut options = File::options();
    // The listener may learn who calls, and may not act in their name.
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED).security_qos_flags(SECURITY_IDENTIFICATION);
    let started = Instant::now();
    let pipe = loop {
        match options.open(&name) {
            Err(error) if is_error(&error, ERROR_PIPE_BUSY) && started.elapsed() < BUSY_TIMEOUT => {
                // SAFETY: the name is terminated.
                unsafe { WaitNamedPipeW(wide(&name).as_ptr(), 50) };
            }
            opened => break opened?,
        }
    };
    if !security::is_own(&pipe)? {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "another user listens there"));
    }
    // SAFETY: null asks for default security and no name.
    let done = unsafe { owned(CreateEventW(null(), 1, 0, null())) }?;
    Ok(Stream { pipe, done, read_limit: Cell::new(None), write_limit: Cell::new(None) })
}

pub struct Stream {
    pipe: File,
    done: OwnedHandle,
    read_limit: Cell<Option<Duration>>,
    write_limit: Cell<Option<Duration>>,
}

impl Stream {
    pub fn set_read_timeout(&self, limit: Option<Duration>) -> io::Result<()> {
        self.read_limit.set(limit);
        Ok(())
    }

    pub fn set_write_timeout(&self, limit: Option<Duration>) -> io::Result<()> {
        self.write_limit.set(limit);
        Ok(())
    }

    /// Returns only once the system is done with the operation that `start` begins, and so with its buffer.
    fn transfer(
        &self,
        limit: Option<Duration>,
        start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> BOOL,
    ) -> io::Result<usize> {
        let (pipe, done, mut count) = (self.pipe.as_raw_handle(), self.done.as_raw_handle(), 0);
        let mut operation = OVERLAPPED { hEvent: done, ..OVERLAPPED::default() };
        let operation = &raw mut operation;
        match succeeded(start(pipe, operation)) {
            Err(error) if !is_error(&error, ERROR_IO_PENDING) => return Err(error),
            _ => {}
        }
        let limit = limit.and_then(|limit| u32::try_from(limit.as_millis()).ok()).unwrap_or(INFINITE);
        // SAFETY: both handles are open, and the last call waits for the operation to end, cancelled or not.
        let ended = unsafe {
            if WaitForSingleObject(done, limit) != WAIT_OBJECT_0 {
                CancelIoEx(pipe, operation);
            }
            succeeded(GetOverlappedResult(pipe, operation, &mut count, 1))
        };
        match ended {
            Err(error) if is_error(&error, ERROR_OPERATION_ABORTED) => Err(ErrorKind::TimedOut.into()),
            ended => ended.map(|()| count as usize),
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(MOST_BYTES_AT_ONCE) as u32;
        // SAFETY: the buffer is that long, and is borrowed until the operation has ended.
        let read = |pipe, operation| unsafe { ReadFile(pipe, buffer.as_mut_ptr(), length, null_mut(), operation) };
        match self.transfer(self.read_limit.get(), read) {
            Err(error) if is_error(&error, ERROR_BROKEN_PIPE) => Ok(0),
            other => other,
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(MOST_BYTES_AT_ONCE) as u32;
        // SAFETY: as for reading.
        let write = |pipe, operation| unsafe { WriteFile(pipe, bytes.as_ptr(), length, null_mut(), operation) };
        self.transfer(self.write_limit.get(), write)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Listener {
    name: String,
    /// There is always an instance, so nobody else can take the name.
    next: Peer,
}

/// Listens at `path`, in place of whatever a crashed process left. The caller must hold the lock that guards it.
pub fn listen(path: &Path) -> io::Result<Listener> {
    let nonce = Nonce::random(&mut rand::rng());
    let name = pipe_name(nonce);
    let next = instance(&name, true)?;
    crate::files::replace(path, nonce.to_string().as_bytes()).map_err(io::Error::other)?;
    Ok(Listener { name, next })
}

fn instance(name: &str, is_first: bool) -> io::Result<Peer> {
    let access = Access::private_pipe()?;
    let (mut attributes, mut options) = (access.attributes(), ServerOptions::new());
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    // SAFETY: the attributes and their descriptor outlive the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

impl Listener {
    /// No peer is lost if this is cancelled.
    pub async fn accept(&mut self) -> io::Result<Peer> {
        loop {
            let connected = self.next.connect().await;
            let peer = std::mem::replace(&mut self.next, instance(&self.name, false)?);
            // Otherwise the client has left already.
            if connected.is_ok() {
                return Ok(peer);
            }
        }
    }
}

/// Windows has no limit that one burst of requests could reach.
pub fn allow_many_connections() {}
