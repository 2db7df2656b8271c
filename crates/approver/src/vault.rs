//! Where a device's key is kept: the OS keyring, or for a console without one, a private file.

use std::path::PathBuf;

use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_home::keyring::{self, KeyringError};
use countersign_home::{Home, files};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{Error, Front};

/// The Keychain prompts when one program reads what another has stored, so there only an approver stores its key.
const KEYRING_KNOWS_PROGRAMS: bool = cfg!(target_os = "macos");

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

/// `front` is `None` for a command that ends before any approver starts.
pub async fn save_new(home: &Home, front: Option<Front>, seed: &Seed) -> Result<Place, Error> {
    if front.is_some() || !KEYRING_KNOWS_PROGRAMS {
        match save_in_keyring(home, seed).await {
            Ok(()) => return Ok(Place::Keyring),
            Err(error) if front == Some(Front::Desktop) => return Err(error),
            Err(_) => {}
        }
    }
    files::replace(&file(home), &files::versioned(&KeyFile { seed: seed.to_hex().to_string() }))?;
    Ok(Place::File)
}

/// Returns where an approver that found its key in the file is to keep it.
pub async fn take_from_file(home: &Home, front: Front, seed: &Seed) -> Result<Place, Error> {
    let may_be_a_commands = KEYRING_KNOWS_PROGRAMS && matches!(home.owner(), Ok(None));
    if front == Front::Desktop || may_be_a_commands { save_new(home, Some(front), seed).await } else { Ok(Place::File) }
}

async fn save_in_keyring(home: &Home, seed: &Seed) -> Result<(), Error> {
    let (name, hex) = (Keys::new(seed).id().to_string(), seed.to_hex());
    in_keyring(home, move || keyring::set(&name, &hex)).await
}

/// Fails if the key is not there. Making a new one instead would cut off every sandbox and device.
pub async fn load(home: &Home, place: Place, device: KeyId) -> Result<Seed, Error> {
    let (hex, kept_in) = match place {
        Place::File => {
            let path = file(home);
            (files::read_versioned::<KeyFile>(&path)?.map(|file| file.seed), path.display().to_string())
        }
        Place::Keyring => {
            (in_keyring(home, move || keyring::get(&device.to_string())).await?, "the keyring".to_owned())
        }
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
    home: &Home,
    action: impl FnOnce() -> Result<T, KeyringError> + Send + 'static,
) -> Result<T, Error> {
    let _gates_wait = home.note_keyring_wait()?;
    let result = tokio::task::spawn_blocking(action).await.unwrap_or(Err(KeyringError::Silent));
    result.map_err(|why| Error::Failed(format!("Countersign keeps its key in the system keyring, but {why}")))
}
