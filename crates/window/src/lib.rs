//! What the window shows and does, without a screen. It knows no toolkit.
//!
//! The page runs in a process of its own, and puts [`calls`] to a [`Backend`] in the tray app over a [`link`] that no
//! other process has. Text that leaves here is safe to show as text, and the page never reads it as markup.

mod access;
mod agents;
mod call;
mod calls;
mod conversations;
mod fault;
mod history;
mod inbox;
pub mod link;
mod phones;
mod platform;
mod preferences;
mod program;
mod proposals;
mod rule_form;
mod rules;
mod settings;
mod status;
mod types;
mod wording;

use std::sync::{Arc, Mutex};

use countersign_approver::control::{Command, Done};
use countersign_approver::{Approver, Reader};
use countersign_core::id::CallId;
use countersign_home::locked::Locked;

pub use self::fault::{Code, Fault};
pub use self::preferences::Preferences;
pub use self::program::follow_the_app;
pub use self::status::connection_words;
pub use self::types::typescript;

/// With any of these set, the web view takes orders from a debugger or a WebDriver.
const REMOTE_CONTROLS: [&str; 4] = [
    "TAURI_WEBVIEW_AUTOMATION",
    "WEBKIT_INSPECTOR_SERVER",
    "WEBKIT_INSPECTOR_HTTP_SERVER",
    "WEBVIEW2_ADDITIONAL_BROWSER_ARGUMENTS",
];

/// The tray app, as the window needs it.
pub trait Host: Send + Sync {
    /// Brings a request forward in the dialog.
    fn review(&self, id: CallId);
    /// Whether the person is looking at the inbox, which the dialog would only cover.
    fn watch(&self, is_watching: bool);
    /// Takes these keys for the whole desktop, in place of the earlier ones.
    fn set_shortcut(&self, keys: Option<&str>) -> Result<(), String>;
    /// Whether the person has asked for their conversations since this was last called.
    fn wants_conversations(&self) -> bool;
    fn quit(&self);
}

/// Serves one opening of the window.
pub struct Backend {
    approver: Approver,
    host: Arc<dyn Host>,
    /// Another program can drive the page, so a click in it is not known to be the person's.
    is_driven: bool,
    reader: Mutex<Option<Arc<Reader>>>,
    shown: Mutex<inbox::Shown>,
    last_change: Mutex<Option<rules::Undo>>,
}

impl Backend {
    pub fn new(approver: Approver, host: Arc<dyn Host>) -> Self {
        let is_driven = REMOTE_CONTROLS.iter().any(|name| std::env::var_os(name).is_some());
        Self {
            approver,
            host,
            is_driven,
            reader: Mutex::default(),
            shown: Mutex::default(),
            last_change: Mutex::default(),
        }
    }

    /// Opening one folds the whole log, so it is kept until that grows.
    async fn reader(&self) -> Result<Arc<Reader>, Fault> {
        let version = self.approver.with_policy(|policy| policy.version.clone()).await;
        let kept = self.reader.locked().clone().filter(|reader| reader.policy.version == version);
        if let Some(reader) = kept {
            return Ok(reader);
        }
        let reader = Arc::new(self.approver.reader().await?);
        Ok(self.reader.locked().insert(reader).clone())
    }

    /// A click makes the change at once, but a driven page is asked about like any other process.
    async fn carry_out(&self, command: Command) -> Result<Done, Fault> {
        match self.is_driven {
            true => Ok(self.approver.carry_out_if_allowed(command).await?),
            false => Ok(self.approver.carry_out_for_the_person(command).await?),
        }
    }
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::failed)
}
