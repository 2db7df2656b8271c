//! The window runs in a process of its own. A web view never gives back all that it took, and a process does; and a
//! web view that crashes takes no request with it.

mod page;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::sync::Arc;

use countersign_window::{Backend, link};
use tauri::async_runtime::{self, JoinHandle};
use tokio::sync::Notify;

pub use self::page::run;
#[cfg(unix)]
use self::unix as channel;
#[cfg(windows)]
use self::windows as channel;
use crate::controller::Controller;

/// The tray app's hold on the window.
#[derive(Default)]
pub struct Window {
    open: Option<(JoinHandle<()>, Arc<Notify>)>,
}

impl Window {
    /// Opens it, or brings it forward.
    pub fn open(&mut self, controller: &Controller) {
        if let Some((_, wanted)) = self.open.as_ref().filter(|(serving, _)| !serving.inner().is_finished()) {
            return wanted.notify_one();
        }
        let desk = Backend::new(controller.approver.clone(), Arc::new(controller.clone()));
        let wanted = Arc::new(Notify::new());
        let is_wanted = wanted.clone();
        let serving = async_runtime::spawn(async move {
            match channel::start_page() {
                Ok((mut process, stream)) => {
                    link::serve(desk, stream, &is_wanted).await;
                    let _ = process.kill().await;
                }
                Err(error) => eprintln!("countersign-desktop: cannot open the window: {error}"),
            }
        });
        self.open = Some((serving, wanted));
    }
}
