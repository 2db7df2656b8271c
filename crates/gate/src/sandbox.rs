//! A sandbox: the gates of one home under one invite, with a key of their own.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use countersign_core::call::{Origin, Session, SessionKey};
use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_core::token::Token;
use countersign_home::{Home, RuleCopy, files};
use serde::{Deserialize, Serialize};

use crate::Refusal;
use crate::journal::Pen;
use crate::link::Contact;
use crate::locked::Locked;
use crate::rulebook::Rulebook;

pub const TOKEN_VARIABLE: &str = "COUNTERSIGN_TOKEN";

/// Two steps of one call that come closer together than this share one look at a file.
pub(crate) const MOMENT: Duration = Duration::from_millis(1);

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
    pub(crate) pen: Mutex<Option<Pen>>,
    pub(crate) contact: Mutex<Option<Contact>>,
    last_session: Mutex<Option<(String, Session, SessionKey)>>,
}

impl Sandbox {
    pub fn open(home: &Home) -> Result<Self, Refusal> {
        let (token, is_local) = match Self::given_token()? {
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
        Ok(Self {
            home: home.clone(),
            rules: RuleCopy::new(home, &token),
            rulebook: Mutex::default(),
            pen: Mutex::default(),
            contact: Mutex::default(),
            last_session: Mutex::default(),
            token,
            is_local,
            id: key.id,
            seed: Seed::from_hex(&key.seed).ok_or_else(damaged)?,
            folder,
        })
    }

    /// Whether it can be opened without starting an approver.
    pub fn has_token(home: &Home) -> bool {
        Self::has_given_token() || home.local_token().exists() || home.kept_token().exists()
    }

    pub(crate) fn has_given_token() -> bool {
        std::env::var_os(TOKEN_VARIABLE).is_some_and(|text| !text.is_empty())
    }

    pub(crate) fn given_token() -> Result<Option<Token>, Refusal> {
        let text = std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty());
        Ok(text.map(|text| Token::decode(&text.to_string_lossy())).transpose()?)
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

    /// A gate that lives long would otherwise hash the same session for each call.
    pub(crate) fn session_key(&self, origin: &Origin) -> Option<SessionKey> {
        let (session, mut last) = (origin.session.as_ref()?, self.last_session.locked());
        last.take_if(|(agent, last, _)| *agent != origin.agent || last != session);
        let new = || (origin.agent.clone(), session.clone(), SessionKey::new(self.id, &origin.agent, session));
        Some(last.get_or_insert_with(new).2)
    }

    pub(crate) fn rules(&self) -> &RuleCopy {
        &self.rules
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// A file in one of the sandbox's folders, which is created if need be.
    pub(crate) fn path_in(&self, folder: &str, name: impl ToString) -> Result<PathBuf, Refusal> {
        let folder = self.path(folder);
        files::create_folder(&folder)?;
        Ok(folder.join(name.to_string()))
    }

    pub(crate) fn still_exists(&self) -> bool {
        self.path(KEY_FILE).exists()
    }
}
