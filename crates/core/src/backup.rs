//! The encryption of a backup: sealed to a key that a passphrase gives.
//!
//! ```text
//! "CSBK" | format u8 | salt (16 bytes) | sealed content
//! ```

use argon2::{Algorithm, Argon2, Params, Version};
use zeroize::Zeroizing;

use crate::id::Nonce;
use crate::keys::{Keys, Seed};

const MAGIC: &[u8; 4] = b"CSBK";
const FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum BadBackup {
    #[error("it is not a Countersign backup")]
    NotABackup,
    #[error("it is in a newer format; upgrade Countersign")]
    Newer,
    #[error("the passphrase is wrong, or the file is damaged")]
    WrongPassphrase,
}

/// Argon2id with RFC 9106's second recommendation: 64 MiB, three passes, four lanes.
pub fn keys(passphrase: &str, salt: Nonce) -> Keys {
    let mut seed = Zeroizing::new([0; 32]);
    let derived = Params::new(64 << 10, 3, 4, None).and_then(|params| {
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params).hash_password_into(
            passphrase.as_bytes(),
            &salt.0,
            &mut *seed,
        )
    });
    derived.expect("the parameters are fixed and valid");
    Keys::new(&Seed(seed))
}

pub fn wrap(salt: Nonce, sealed: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &[FORMAT], &salt.0, sealed].concat()
}

pub fn open(file: &[u8], passphrase: &str) -> Result<Zeroizing<Vec<u8>>, BadBackup> {
    let (salt, sealed) = match file.strip_prefix(MAGIC) {
        Some([FORMAT, rest @ ..]) => rest.split_first_chunk().ok_or(BadBackup::WrongPassphrase)?,
        Some([_, ..]) => return Err(BadBackup::Newer),
        _ => return Err(BadBackup::NotABackup),
    };
    keys(passphrase, Nonce(*salt)).unseal(sealed).map(Zeroizing::new).map_err(|_| BadBackup::WrongPassphrase)
}
