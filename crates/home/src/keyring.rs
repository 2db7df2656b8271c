//! The system keyring. Every call blocks, for as long as a person may need to unlock it.

use std::time::Duration;

use keyring::{Entry, Error};

const SERVICE: &str = "countersign";
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum KeyringError {
    #[error("no keyring service is running; start one, such as GNOME Keyring or KWallet, and try again")]
    Absent,
    #[error("the keyring is locked or refused ({0}); unlock it and try again")]
    Refused(String),
    #[error("the keyring cannot hold so long a secret; pass it in a variable")]
    TooLong,
    #[error("the keyring did not answer; unlock it and try again")]
    Silent,
}

pub fn get(name: &str) -> Result<Option<String>, KeyringError> {
    with_entry(name, |entry| match entry.get_password() {
        Err(Error::NoEntry) => Ok(None),
        other => other.map(Some),
    })
}

pub fn set(name: &str, secret: &str) -> Result<(), KeyringError> {
    let secret = secret.to_owned();
    with_entry(name, move |entry| entry.set_password(&secret))
}

/// Returns whether there was such an entry.
pub fn remove(name: &str) -> Result<bool, KeyringError> {
    with_entry(name, |entry| match entry.delete_credential() {
        Err(Error::NoEntry) => Ok(false),
        other => other.map(|()| true),
    })
}

fn with_entry<T: Send + 'static>(
    name: &str,
    action: impl FnOnce(Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<T, KeyringError> {
    // A thread of its own, because the keyring may block for ever on a prompt that nobody sees.
    let (name, (done, result)) = (name.to_owned(), std::sync::mpsc::channel());
    std::thread::spawn(move || done.send(Entry::new(SERVICE, &name).and_then(action)));
    result.recv_timeout(TIMEOUT).map_err(|_| KeyringError::Silent)?.map_err(|error| match error {
        Error::NoDefaultStore => KeyringError::Absent,
        Error::TooLong(..) => KeyringError::TooLong,
        other => KeyringError::Refused(other.to_string()),
    })
}
