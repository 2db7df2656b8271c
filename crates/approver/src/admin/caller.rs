//! Whoever waits while the person is asked: a process on the control socket, or the window.

use std::pin::Pin;

use countersign_home::socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{FROM_A_COMMAND, FROM_THE_WINDOW};
use crate::control::Reply;

type HungUp<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

pub(crate) trait Caller: Send + Sync {
    /// Who the request says that it is from.
    fn name(&self) -> &'static str;
    /// Tells it that the person is being asked, and ends if it hangs up.
    fn wait(&mut self) -> HungUp<'_>;
}

impl Caller for socket::Peer {
    fn name(&self) -> &'static str {
        FROM_A_COMMAND
    }

    fn wait(&mut self) -> HungUp<'_> {
        Box::pin(async {
            let _ = self.write_all(&socket::line(&Reply::Asking)).await;
            let _ = self.read_u8().await;
        })
    }
}

/// It never hangs up: closing the window stops no change half way.
pub(super) struct Window;

impl Caller for Window {
    fn name(&self) -> &'static str {
        FROM_THE_WINDOW
    }

    fn wait(&mut self) -> HungUp<'_> {
        Box::pin(std::future::pending())
    }
}
