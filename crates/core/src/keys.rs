//! Keys, signatures and sealing. Everything cryptographic that Countersign does goes through this file.

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::id::{Digest, KeyId, SealKey, Signature};
use crate::json::Unreadable;

const SEALED_FORMAT: u8 = 1;
const SEAL_INFO: &[u8] = b"countersign/1/seal";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Untrusted {
    #[error("its signature is forged or damaged")]
    BadSignature,
    #[error("it was sealed for someone else, or damaged on the way")]
    NotForUs,
    #[error("it is forged: the key that signed it is not one of the person's devices")]
    UnknownSigner,
    #[error("it is in a newer format; upgrade Countersign on this machine")]
    NewerFormat,
    #[error("it cannot be read: {0}")]
    Malformed(String),
}

impl Untrusted {
    /// Without any words that may quote a value.
    pub fn for_log(&self) -> String {
        match self {
            Untrusted::Malformed(_) => "it cannot be read".into(),
            other => other.to_string(),
        }
    }
}

impl From<Unreadable> for Untrusted {
    fn from(why: Unreadable) -> Self {
        Untrusted::Malformed(why.to_string())
    }
}

/// What a signature is for, so that one made for one purpose is worthless for any other.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Letter { to: KeyId },
    RuleSet,
    LogEntry,
    Pass,
    Admission,
    RelayHello,
    Notifiers,
    History,
    Stop,
}

impl Purpose {
    /// The bytes that a signature is made over.
    pub fn message(self, content: &[u8]) -> Vec<u8> {
        crate::to_json(&("countersign/1", self, Digest::of(content))).into_bytes()
    }
}

/// The 32 random bytes that a party's keys are derived from.
#[derive(Clone)]
pub struct Seed(pub Zeroizing<[u8; 32]>);

impl Seed {
    pub fn random(rng: &mut impl CryptoRng) -> Self {
        let mut bytes = Zeroizing::new([0; 32]);
        rng.fill_bytes(&mut *bytes);
        Self(bytes)
    }

    pub fn to_hex(&self) -> Zeroizing<String> {
        Zeroizing::new(hex::encode(self.0.as_slice()))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        hex::decode_to_slice(text, &mut *bytes).ok().map(|()| Self(bytes))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKeys {
    pub id: KeyId,
    pub seal: SealKey,
}

/// The secret keys of a device, an invite or a sandbox.
pub struct Keys {
    signing: SigningKey,
    opening: <X25519HkdfSha256 as Kem>::PrivateKey,
    public: PublicKeys,
}

impl Keys {
    pub fn new(seed: &Seed) -> Self {
        let signing = SigningKey::from_bytes(&seed.0);
        // RFC 9180's DeriveKeyPair runs the seed through a labelled HKDF, so the two keys are independent.
        let (opening, seal) = X25519HkdfSha256::derive_keypair(seed.0.as_slice());
        let public =
            PublicKeys { id: KeyId(signing.verifying_key().to_bytes()), seal: SealKey(seal.to_bytes().into()) };
        Self { signing, opening, public }
    }

    pub fn public(&self) -> PublicKeys {
        self.public
    }

    pub fn id(&self) -> KeyId {
        self.public.id
    }

    pub fn sign(&self, purpose: Purpose, content: &[u8]) -> Signature {
        Signature(self.signing.sign(&purpose.message(content)).to_bytes())
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<Vec<u8>, Untrusted> {
        let (&format, rest) = sealed.split_first().ok_or(Untrusted::NotForUs)?;
        if format != SEALED_FORMAT {
            return Err(Untrusted::NewerFormat);
        }
        let (encapped, ciphertext) = rest.split_at_checked(32).ok_or(Untrusted::NotForUs)?;
        let encapped = Deserializable::from_bytes(encapped).map_err(|_| Untrusted::NotForUs)?;
        hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519HkdfSha256>(
            &OpModeR::Base,
            &self.opening,
            &encapped,
            SEAL_INFO,
            ciphertext,
            &[],
        )
        .map_err(|_| Untrusted::NotForUs)
    }
}

impl KeyId {
    pub fn verify(&self, purpose: Purpose, content: &[u8], signature: &Signature) -> Result<(), Untrusted> {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(&purpose.message(content), &signature))
            .map_err(|_| Untrusted::BadSignature)
    }
}

impl SealKey {
    /// Fails only for a key that no honest party would have.
    pub fn seal(&self, plaintext: &[u8], rng: &mut impl CryptoRng) -> Result<Vec<u8>, Untrusted> {
        let unusable = |error: hpke::HpkeError| Untrusted::Malformed(format!("its key is unusable ({error})"));
        let key = Deserializable::from_bytes(&self.0).map_err(unusable)?;
        let (encapped, ciphertext) = hpke::single_shot_seal_with_rng::<ChaCha20Poly1305, HkdfSha256, X25519HkdfSha256>(
            &OpModeS::Base,
            &key,
            SEAL_INFO,
            plaintext,
            &[],
            rng,
        )
        .map_err(unusable)?;
        Ok([&[SEALED_FORMAT], encapped.to_bytes().as_slice(), &ciphertext].concat())
    }
}
