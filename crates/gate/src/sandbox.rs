//! A sandbox: the gates of one home under one invite, with a key of their own.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_core::preflight::Preflight;
use countersign_core::token::Token;
use countersign_home::files::{self, Stamp};
use countersign_home::{Home, RuleCopy, given_token};
use countersign_shell::Guard;
use serde::{Deserialize, Serialize};

use crate::journal::{self, JournalFiles};
use crate::rulebook::Rulebook;
use crate::{Refusal, link};

const KEY_FILE: &str = "key.json";

/// The public key is kept beside the seed so that a hook need not derive it.
#[derive(Serialize, Deserialize)]
struct KeyFile {
    id: KeyId,
    seed: String,
}

pub struct Sandbox {
    pub(crate) home: Home,
    pub(crate) token: Token,
    /// The approver shares this home, and keeps its copy of the rules current without a link.
    pub(crate) is_local: bool,
    pub(crate) id: KeyId,
    seed: Seed,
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
        let path = folder.join(KEY_FILE);
        let key = loop {
            if let Some(key) = files::read_versioned::<KeyFile>(&path)? {
                break key;
            }
            files::create_folder(&folder)?;
            let seed = Seed::random(&mut rand::rng());
            let key = KeyFile { id: Keys::new(&seed).id(), seed: seed.to_hex().to_string() };
            files::create_once(&path, &files::versioned(&key))?;
        };
        let damaged = || Refusal::Failed(format!("{} is damaged; remove it", path.display()));
        Ok(Arc::new(Self {
            home: home.clone(),
            rules: RuleCopy::new(home, &token),
            rulebook: Mutex::default(),
            journal: Mutex::default(),
            guard,
            token,
            is_local,
            id: key.id,
            seed: Seed::from_hex(&key.seed).ok_or_else(damaged)?,
            folder,
        }))
    }

    /// Whether it can be opened without starting an approver.
    pub fn has_token(home: &Home) -> bool {
        countersign_home::has_given_token() || home.local_token().exists() || home.kept_token().exists()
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

    pub(crate) fn keys(&self) -> Keys {
        Keys::new(&self.seed)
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

    /// Starts the link if it is not running. If that fails, what is on disk waits for the next one.
    pub fn wake_link(&self) {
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
        self.path(KEY_FILE).exists()
    }
}
