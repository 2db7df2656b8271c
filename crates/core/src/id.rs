//! Fixed-size identifiers and digests, written as lowercase hex.

use std::fmt;
use std::str::FromStr;

use rand_core::CryptoRng;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

#[derive(Debug, thiserror::Error)]
#[error("expected {digits} hexadecimal digits")]
pub struct BadId {
    digits: usize,
}

macro_rules! hex_bytes {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl $name {
            pub fn random(rng: &mut impl CryptoRng) -> Self {
                let mut bytes = [0; $len];
                rng.fill_bytes(&mut bytes);
                Self(bytes)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut digits = [0; $len * 2];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
                f.pad(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let mut bytes = [0; $len];
                hex::decode_to_slice(text, &mut bytes).map_err(|_| BadId { digits: $len * 2 })?;
                Ok(Self(bytes))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

hex_bytes!(
    /// A SHA-256 digest.
    Digest, 32
);
hex_bytes!(
    /// Names one call, in its request, its decision and its history entry. The gate draws it at random.
    CallId, 16
);
hex_bytes!(RuleId, 8);
hex_bytes!(InviteId, 8);
hex_bytes!(
    /// An Ed25519 public key. It names a person, a device or a sandbox, and is that party's address on a relay.
    KeyId, 32
);
hex_bytes!(
    /// An X25519 public key that mail is sealed to.
    SealKey, 32
);
hex_bytes!(
    /// An Ed25519 signature.
    Signature, 64
);
hex_bytes!(
    /// A value used once: a relay's challenge, or a salt.
    Nonce, 16
);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a value's JSON form, which keeps its fields apart.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(crate::to_json(value))
    }
}

impl KeyId {
    /// Enough of the key for a person to compare on two screens.
    pub fn fingerprint(&self) -> String {
        self.0[..8].chunks(2).map(hex::encode).collect::<Vec<_>>().join("-")
    }
}
