//! A home trusts one person: the first whose identity key it sees.

use std::path::PathBuf;

use countersign_core::id::KeyId;
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::files::{self, FileError};

#[derive(Serialize, Deserialize)]
struct Pin {
    person: KeyId,
}

#[derive(Debug, thiserror::Error)]
pub enum PinError {
    #[error(
        "this home trusts the person with key {}, but the token is another person's ({}); \
         if that change is intended, run `{command} unpin`",
        pinned.fingerprint(), offered.fingerprint()
    )]
    AnotherPerson { pinned: KeyId, offered: KeyId, command: String },
    #[error(transparent)]
    File(#[from] FileError),
}

impl Home {
    fn pin_file(&self) -> PathBuf {
        self.0.join("person.json")
    }

    pub fn pinned(&self) -> Result<Option<KeyId>, FileError> {
        Ok(files::read_versioned::<Pin>(&self.pin_file())?.map(|pin| pin.person))
    }

    /// Pins `person` if nobody is pinned yet; refuses anyone else.
    pub fn trust(&self, person: KeyId) -> Result<(), PinError> {
        loop {
            match self.pinned()? {
                Some(pinned) if pinned == person => return Ok(()),
                Some(pinned) => {
                    return Err(PinError::AnotherPerson {
                        pinned,
                        offered: person,
                        command: self.command("countersign"),
                    });
                }
                None => files::create_folder(&self.0)?,
            }
            files::create_once(&self.pin_file(), &files::versioned(&Pin { person }))?;
        }
    }

    pub fn unpin(&self) -> Result<(), FileError> {
        files::remove(&self.pin_file())
    }
}
