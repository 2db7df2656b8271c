//! The window's process talks over its standard input and output. Those pipes have no name that another could open.

use std::io;
use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::{Child, Command};
use windows::Win32::UI::WindowsAndMessaging::AllowSetForegroundWindow;

pub fn start_page() -> io::Result<(Child, impl AsyncRead + AsyncWrite)> {
    let mut command = Command::new(countersign_home::program::current()?);
    let mut process = command.arg("--page").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (from, to) = process.stdout.take().zip(process.stdin.take()).expect("both are piped");
    // SAFETY: it takes no pointer.
    #[allow(unsafe_code)]
    let _ = process.id().map(|id| unsafe { AllowSetForegroundWindow(id) });
    Ok((process, tokio::io::join(from, to)))
}

pub fn to_tray() -> io::Result<impl AsyncRead + AsyncWrite> {
    Ok(tokio::io::join(tokio::io::stdin(), tokio::io::stdout()))
}
