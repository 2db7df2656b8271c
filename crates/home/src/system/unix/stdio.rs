//! This process's standard streams, and who is at their other end.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::FileType;
use rustix::process::{Pid, getppid};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

// Tokio's own standard streams hand each read and write to another thread, which would double a call's cost.
pub fn input() -> io::Result<Box<dyn AsyncRead + Unpin + Send>> {
    Ok(match kind_of(io::stdin())? {
        (FileType::Fifo, fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdin()),
    })
}

pub fn output() -> io::Result<Box<dyn AsyncWrite + Unpin + Send>> {
    Ok(match kind_of(io::stdout())? {
        (FileType::Fifo, fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdout()),
    })
}

fn kind_of(stream: impl AsFd) -> io::Result<(FileType, OwnedFd)> {
    Ok((FileType::from_raw_mode(rustix::fs::fstat(&stream)?.st_mode), stream.as_fd().try_clone_to_owned()?))
}

fn socket(fd: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(fd);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// The program that started this one to read its output.
pub struct Reader {
    parent: Option<Pid>,
}

impl Reader {
    pub fn find() -> Self {
        Self { parent: getppid() }
    }

    /// Never, if the output is a terminal or a file.
    pub fn has_left(&self) -> bool {
        let out = io::stdout();
        let kind = rustix::fs::fstat(&out).map(|stat| FileType::from_raw_mode(stat.st_mode));
        // macOS reports a hang-up only to one who asks for some event.
        let mut polled = [PollFd::new(&out, PollFlags::OUT)];
        let _ = rustix::event::poll(&mut polled, Some(&Timespec::default()));
        let has_hung_up = !polled[0].revents().difference(PollFlags::OUT).is_empty();
        // An agent that cancels may signal only the shell that started this process.
        matches!(kind, Ok(FileType::Fifo | FileType::Socket)) && (has_hung_up || getppid() != self.parent)
    }
}

/// Whether nobody can read the output. Rust puts `/dev/null` in the place of one that was closed.
pub fn is_output_lost() -> bool {
    !io::stdout().is_terminal() && kind_of(io::stdout()).is_ok_and(|(kind, _)| kind == FileType::CharacterDevice)
}

pub fn discard_typed_input() {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// Whether the output is a terminal that takes escape codes.
pub fn shows_colour() -> bool {
    io::stdout().is_terminal()
}

/// Lets a windowed program print to the terminal that it was started from.
pub fn use_starters_terminal() {}
