//! Where a device's key is kept: the OS keyring, or for a console without one, a private file.

use std::path::PathBuf;
use std::time::Duration;

use countersign_core::id::KeyId;
use countersign_core::keys::{Keys, Seed};
use countersign_home::{Home, files};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::Error;

const SERVICE: &str = "countersign";

/// Long enough for a person to type the keyring's password.
const KEYRING_PATIENCE: Duration = Duration::from_secs(120);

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
        Place::Keyring => with_entry(Keys::new(seed).id(), move |entry| entry.set_password(&hex)).await,
    }
}

/// Fails if the key is not there. Making a new one instead would cut off every sandbox and device.
pub async fn load(home: &Home, place: Place, device: KeyId) -> Result<Seed, Error> {
    let (hex, kept_in) = match place {
        Place::File => {
            let path = file(home);
            (files::read_versioned::<KeyFile>(&path)?.map(|file| file.seed), path.display().to_string())
        }
        Place::Keyring => {
            let read = |entry: keyring::Entry| match entry.get_password() {
                Err(keyring::Error::NoEntry) => Ok(None),
                other => other.map(Some),
            };
            (with_entry(device, read).await?, "the keyring".to_owned())
        }
    };
    let seed = hex.and_then(|hex| Seed::from_hex(&Zeroizing::new(hex))).filter(|seed| Keys::new(seed).id() == device);
    seed.ok_or_else(|| {
        Error::Failed(format!(
            "this home's key is no longer in {kept_in}, and no new one was made; put it back, or move {} away to \
             start afresh with new invites",
            home.path().display()
        ))
    })
}

async fn with_entry<T: Send + 'static>(
    device: KeyId,
    action: impl FnOnce(keyring::Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<T, Error> {
    // A thread of its own, because the keyring blocks, and may do so for ever on a prompt that nobody sees.
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || done.send(keyring::Entry::new(SERVICE, &device.to_string()).and_then(action)));
    let why = match tokio::time::timeout(KEYRING_PATIENCE, result).await {
        Ok(Ok(Ok(value))) => return Ok(value),
        Ok(Ok(Err(keyring::Error::NoDefaultStore))) => {
            "no keyring service is running; start one, such as GNOME Keyring or KWallet, and try again".to_owned()
        }
        Ok(Ok(Err(error))) => format!("the keyring is locked or refused ({error}); unlock it and try again"),
        _ => "the keyring did not answer; unlock it and try again".to_owned(),
    };
    Err(Error::Failed(format!("Countersign keeps its key in the system keyring, but {why}")))
}
