//! A sandbox: the gates of one home under one invite, with a key of their own.

use std::path::PathBuf;

use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_core::token::Token;
use countersign_home::{Home, RuleCopy, files};
use serde::{Deserialize, Serialize};

use crate::Refusal;

pub const TOKEN_VARIABLE: &str = "COUNTERSIGN_TOKEN";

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
}

impl Sandbox {
    pub fn open(home: &Home) -> Result<Self, Refusal> {
        let (token, is_local) = match Self::given_token()? {
            Some(token) => (token, false),
            None => (Self::local_token(home)?, true),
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
            token,
            is_local,
            id: key.id,
            seed: Seed::from_hex(&key.seed).ok_or_else(damaged)?,
            folder,
        })
    }

    pub(crate) fn given_token() -> Result<Option<Token>, Refusal> {
        let text = std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty());
        Ok(text.map(|text| Token::decode(&text.to_string_lossy())).transpose()?)
    }

    pub(crate) fn local_token(home: &Home) -> Result<Token, Refusal> {
        let path = home.local_token();
        let mut bytes = files::read(&path)?;
        if bytes.is_none() {
            home.ensure_approver()?;
            bytes = files::read(&path)?;
        }
        Token::decode(&String::from_utf8_lossy(&bytes.unwrap_or_default()))
            .map_err(|_| Refusal::Failed(format!("{} is damaged; restart the approver to mend it", path.display())))
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys::new(&self.seed)
    }

    pub(crate) fn rules(&self) -> RuleCopy {
        RuleCopy::new(&self.home, &self.token)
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
