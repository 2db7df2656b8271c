//! Where a device's key is kept: the OS keyring, or for a console without one, a private file.

use std::path::PathBuf;

use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_home::keyring::{self, KeyringError};
use countersign_home::{Home, files};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::Error;

#[derive(Clone, Copy, PartialEq, sqlx::Type)]
#[sqlx(rename_all = "lowercase")]
pub enum Place {
    Keyring,
    File,
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    seed: String,
}

pub fn file(home: &Home) -> PathBuf {
    home.approver_folder().join("key.json")
}

pub async fn save(home: &Home, place: Place, seed: &Seed) -> Result<(), Error> {
    let hex = seed.to_hex();
    match place {
        Place::File => Ok(files::replace(&file(home), &files::versioned(&KeyFile { seed: hex.to_string() }))?),
        Place::Keyring => {
            let name = Keys::new(seed).id().to_string();
            in_keyring(move || keyring::set(&name, &hex)).await
        }
    }
}

/// Fails if the key is not there. Making a new one instead would cut off every sandbox and device.
pub async fn load(home: &Home, place: Place, device: KeyId) -> Result<Seed, Error> {
    let (hex, kept_in) = match place {
        Place::File => {
            let path = file(home);
            (files::read_versioned::<KeyFile>(&path)?.map(|file| file.seed), path.display().to_string())
        }
        Place::Keyring => (in_keyring(move || keyring::get(&device.to_string())).await?, "the keyring".to_owned()),
    };
    let seed = hex.and_then(|hex| Seed::from_hex(&Zeroizing::new(hex))).filter(|seed| Keys::new(seed).id() == device);
    seed.ok_or_else(|| {
        Error::Failed(format!(
            "this home's key is no longer in {kept_in}, and no new one was made; put it back, or use `countersign \
             restore` or start afresh in another home, with --home DIR"
        ))
    })
}

async fn in_keyring<T: Send + 'static>(
    action: impl FnOnce() -> Result<T, KeyringError> + Send + 'static,
) -> Result<T, Error> {
    let result = tokio::task::spawn_blocking(action).await.unwrap_or(Err(KeyringError::Silent));
    result.map_err(|why| Error::Failed(format!("Countersign keeps its key in the system keyring, but {why}")))
}
