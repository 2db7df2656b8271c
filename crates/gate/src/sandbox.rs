//! A sandbox: the gates of one home under one invite, with a key of their own.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use countersign_core::alert::Alert;
use countersign_core::id::KeyId;
use countersign_core::message::Event;
use countersign_core::preflight::Preflight;
use countersign_core::token::Token;
use countersign_home::files::{self, Stamp};
use countersign_home::locked::Locked;
use countersign_home::{Home, RuleCopy, given_token};
use countersign_shell::Guard;

use crate::identity::Identity;
use crate::journal::{self, JournalFiles};
use crate::rulebook::Rulebook;
use crate::{Refusal, link};

/// For this long, what was seen of the link need not be looked at again.
const JUST_NOW: Duration = Duration::from_millis(20);

/// A gate that makes calls faster than this leaves their records to the link's own timer.
const NUDGE_EVERY: Duration = Duration::from_millis(100);

pub struct Sandbox {
    pub(crate) home: Home,
    pub(crate) token: Token,
    /// The approver shares this home, and keeps its copy of the rules current without a link.
    pub(crate) is_local: bool,
    identity: Mutex<Identity>,
    /// When it was opened, if its link was connected then.
    connected_at: Option<Instant>,
    /// The sandbox may be gone once its next call is over, so that call waits until the relay has its record.
    pub(crate) may_end_soon: AtomicBool,
    nudged_at: Mutex<Option<Instant>>,
    folder: PathBuf,
    rules: RuleCopy,
    pub(crate) rulebook: Mutex<Option<Arc<Rulebook>>>,
    pub(crate) journal: Mutex<Option<JournalFiles>>,
    pub(crate) guard: Guard,
}

impl Sandbox {
    pub fn open(home: &Home, guard: Guard) -> Result<Arc<Self>, Refusal> {
        let (token, is_local) = match given_token()? {
            Some(token) => (token, false),
            None => Self::token_of(home)?,
        };
        home.trust(token.person)?;
        let folder = home.sandbox_folder(token.invite);
        // A copy of a home has no link running, so the usual call has nothing more to look at.
        let is_connected = !is_local && link::is_connected(&folder);
        let identity = Identity::of(&folder, !is_local && !is_connected && !link::is_running(&folder))?;
        Ok(Arc::new(Self {
            home: home.clone(),
            rules: RuleCopy::new(home, &token),
            rulebook: Mutex::default(),
            journal: Mutex::default(),
            guard,
            token,
            is_local,
            identity: Mutex::new(identity),
            connected_at: is_connected.then(Instant::now),
            may_end_soon: AtomicBool::new(false),
            nudged_at: Mutex::default(),
            folder,
        }))
    }

    /// Whether it can be opened without starting an approver.
    pub fn has_token(home: &Home) -> bool {
        countersign_home::has_given_token() || home.has_own_token()
    }

    /// With whether it is of the home's own approver.
    fn token_of(home: &Home) -> Result<(Token, bool), Refusal> {
        let read = |path: &Path, fix: &str| -> Result<Option<Token>, Refusal> {
            let damaged = |_| Refusal::Failed(format!("{} is damaged; {fix} to mend it", path.display()));
            files::read(path)?.map(|bytes| Token::decode(&String::from_utf8_lossy(&bytes)).map_err(damaged)).transpose()
        };
        let local = || read(&home.local_token(), "restart the approver");
        if let Some(token) = local()? {
            return Ok((token, true));
        }
        if let Some(token) = read(&home.kept_token(), "run `countersign install` again")? {
            return Ok((token, false));
        }
        home.ensure_approver()?;
        let missing = || Refusal::Failed(format!("{} is missing; restart the approver", home.local_token().display()));
        Ok((local()?.ok_or_else(missing)?, true))
    }

    /// Whether its approver is on another machine, or in another home.
    pub fn is_remote(&self) -> bool {
        !self.is_local
    }

    pub fn token(&self) -> &Token {
        &self.token
    }

    pub(crate) fn id(&self) -> KeyId {
        self.identity.locked().id
    }

    /// As it is on disk now, since the link takes a new one when it finds that it has a twin.
    pub(crate) fn current_identity(&self) -> Result<Identity, Refusal> {
        let identity = Identity::of(&self.folder, false)?;
        *self.identity.locked() = identity.clone();
        Ok(identity)
    }

    pub(crate) fn was_just_connected(&self) -> bool {
        self.connected_at.is_some_and(|then| then.elapsed() < JUST_NOW)
    }

    /// For a front whose sandbox may be destroyed as soon as it has its answer.
    pub fn expect_to_end_soon(&self) {
        self.may_end_soon.store(!self.is_local, Relaxed);
    }

    /// Whether a call could be recorded. If not, every call is refused.
    pub fn check_writable(&self) -> Result<(), Refusal> {
        Ok(journal::check_writable(self)?)
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// It changes whenever the copy of the rules does.
    pub fn rules_stamp(&self) -> Option<Stamp> {
        self.rules.stamp()
    }

    /// `None` if the person has set none. Without rules that is unknown, so no credentials may be sent.
    pub fn preflight_for(&self, server: &str, has_credentials: bool) -> Result<Option<Preflight>, Refusal> {
        link::refresh_rules(self);
        match Rulebook::of(self)? {
            Some(rulebook) => Ok(rulebook.header().preflights.get(server).cloned()),
            None if has_credentials => Err(Refusal::Unreachable(
                "this sandbox has no copy of the rules yet, so it cannot tell whether the server needs a preflight"
                    .into(),
            )),
            None => Ok(None),
        }
    }

    pub fn alert(&self, alert: Alert) {
        match journal::append(self, &Event::Alert { alert, at: countersign_home::now() }) {
            Ok(()) => self.wake_link(),
            Err(error) => tracing::warn!("an alert is not sent: {error}"),
        }
    }

    /// Has the link send the journal, and starts it if it is not running. If that fails, what is on disk waits for the next one.
    pub fn wake_link(&self) {
        let is_due = self.nudged_at.locked().is_none_or(|then| then.elapsed() > NUDGE_EVERY);
        if !self.is_local && is_due && link::nudge(self) {
            *self.nudged_at.locked() = Some(Instant::now());
            return;
        }
        if let Err(Refusal::Failed(cause)) = link::ensure_running(self) {
            tracing::warn!("{cause}");
        }
    }

    /// The same, if there is something to send.
    pub fn send_news(&self) {
        if journal::has_news(self) {
            self.wake_link();
        }
    }

    /// For a front that is ending, perhaps with its sandbox: gives the relay a moment to store what is in the journal.
    pub fn send_last_news(&self) {
        self.expect_to_end_soon();
        if !link::deliver_if_ending(self) {
            self.send_news();
        }
    }

    pub(crate) fn rules(&self) -> &RuleCopy {
        &self.rules
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// A file in one of the sandbox's folders, which is created if need be.
    pub fn path_in(&self, folder: &str, name: impl ToString) -> Result<PathBuf, Refusal> {
        let folder = self.path(folder);
        files::create_folder(&folder)?;
        Ok(folder.join(name.to_string()))
    }

    pub(crate) fn still_exists(&self) -> bool {
        Identity::exists_in(&self.folder)
    }
}
