//! A sandbox's own key. A home that is copied into many sandboxes gives each of them another.

use std::path::Path;

use countersign_core::id::{Digest, KeyId};
use countersign_core::keys::{Keys, Seed};
use countersign_home::files::{self, FileContext, FileError, Lock};
use countersign_home::process;
use serde::{Deserialize, Serialize};

use crate::{earlier, journal};

const FILE: &str = "key.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// It is kept beside the seed so that a hook need not derive it.
    pub id: KeyId,
    seed: String,
    /// Of the machine and the folder that the key was made in.
    #[serde(default)]
    place: Option<Digest>,
    /// How many of the journal's events are another key's.
    #[serde(default)]
    pub events_before: u64,
}

fn place_of(folder: &Path) -> Result<Digest, FileError> {
    Ok(Digest::of_json(&(process::instance(), files::identity(folder).doing("read", folder)?)))
}

impl Identity {
    pub fn exists_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// `None` if there is none, or it is damaged. Nothing depends on the key that a new one would not give.
    fn read(folder: &Path) -> Result<Option<Self>, FileError> {
        match files::read_versioned::<Self>(&folder.join(FILE)) {
            Ok(found) => Ok(found.filter(|found| Seed::from_hex(&found.seed).is_some())),
            Err(error) if error.is_damage() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// With `may_be_a_clone`, a key that was made elsewhere is replaced.
    pub fn of(folder: &Path, may_be_a_clone: bool) -> Result<Self, FileError> {
        if let Some(found) = Self::read(folder)?
            && (!may_be_a_clone || found.place == Some(place_of(folder)?))
        {
            return Ok(found);
        }
        files::create_folder(folder)?;
        let _one_at_a_time = files::lock(&folder.join("key.lock"), Lock::Exclusive)?;
        let place = Some(place_of(folder)?);
        match Self::read(folder)? {
            Some(found) if found.place == place => Ok(found),
            Some(found) if found.place.is_none() => Self { place, ..found }.write(folder),
            _ => Self::new_in(folder),
        }
    }

    /// What the old key was allowed stays behind. History that has not been sent goes under the new one.
    pub fn new_in(folder: &Path) -> Result<Self, FileError> {
        earlier::forget_all(folder);
        let seed = Seed::random(&mut rand::rng());
        let (id, place, events_before) = (Keys::new(&seed).id(), Some(place_of(folder)?), journal::delivered(folder));
        Self { id, seed: seed.to_hex().to_string(), place, events_before }.write(folder)
    }

    fn write(self, folder: &Path) -> Result<Self, FileError> {
        files::replace(&folder.join(FILE), &files::versioned(&self)).map(|()| self)
    }

    pub fn keys(&self) -> Keys {
        Keys::new(&Seed::from_hex(&self.seed).expect("it was checked when it was read"))
    }
}
