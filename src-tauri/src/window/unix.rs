//! The window's process gets one end of a socket pair as its standard input. Unlike a pipe, that cannot be opened
//! again through /proc.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net;

use tokio::net::UnixStream;
use tokio::process::{Child, Command};

fn for_tokio(stream: net::UnixStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

#[cfg(target_os = "linux")]
fn has_graphics_card() -> bool {
    let devices = countersign_home::files::listing("/dev/dri".as_ref());
    devices.iter().any(|device| device.to_string_lossy().contains("renderD"))
}

pub fn start_page() -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = net::UnixStream::pair()?;
    let mut page = Command::new(countersign_home::program::current()?);
    #[cfg(target_os = "linux")]
    if !has_graphics_card() {
        // WebKit would emulate one, which starts and scrolls more slowly than plain drawing.
        page.env("WEBKIT_DISABLE_DMABUF_RENDERER", "1").env("WEBKIT_SKIA_ENABLE_CPU_RENDERING", "1");
    }
    let process = page.arg("--page").stdin(OwnedFd::from(theirs)).spawn()?;
    Ok((process, for_tokio(ours)?))
}

pub fn to_tray() -> io::Result<UnixStream> {
    for_tokio(io::stdin().as_fd().try_clone_to_owned()?.into())
}
