//! Signed messages, before and after their signature is checked.

use rand_core::CryptoRng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::id::{Digest, KeyId, Signature};
use crate::keys::{Keys, PublicKeys, Purpose, Untrusted};

/// A JSON message whose signature has not been checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signed {
    signer: KeyId,
    signature: Signature,
    json: String,
}

/// A message that `signer` really signed. Whether that key may say it is the reader's next question.
pub struct Verified<T> {
    signer: KeyId,
    message: T,
}

impl<T> Verified<T> {
    pub fn into_parts(self) -> (KeyId, T) {
        (self.signer, self.message)
    }
}

impl Signed {
    pub fn new(keys: &Keys, purpose: Purpose, message: &impl Serialize) -> Self {
        let json = crate::to_json(message);
        Self { signer: keys.id(), signature: keys.sign(purpose, json.as_bytes()), json }
    }

    /// For a key that signs elsewhere, as a browser's does.
    pub fn from_parts(signer: KeyId, signature: Signature, json: String) -> Self {
        Self { signer, signature, json }
    }

    pub fn verify<T: DeserializeOwned>(&self, purpose: Purpose) -> Result<Verified<T>, Untrusted> {
        self.verified_json(purpose)?;
        Ok(Verified { signer: self.signer, message: self.unverified()? })
    }

    /// The signer, and the bytes that it really signed.
    pub fn verified_json(&self, purpose: Purpose) -> Result<(KeyId, &str), Untrusted> {
        self.signer.verify(purpose, self.json.as_bytes(), &self.signature)?;
        Ok((self.signer, &self.json))
    }

    pub(crate) fn unverified_json(&self) -> &str {
        &self.json
    }

    /// The message as it claims to be, for routing it to whoever will verify it.
    pub fn unverified<T: DeserializeOwned>(&self) -> Result<T, Untrusted> {
        serde_json::from_str(&self.json).map_err(|error| Untrusted::Malformed(error.to_string()))
    }

    pub fn claimed_signer(&self) -> KeyId {
        self.signer
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.to_bytes())
    }

    /// The signer's key, the signature, then the JSON.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.signer.0[..], &self.signature.0, self.json.as_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Untrusted> {
        let (signer, rest) = bytes.split_first_chunk().ok_or(Untrusted::BadSignature)?;
        let (signature, json) = rest.split_first_chunk().ok_or(Untrusted::BadSignature)?;
        let json = str::from_utf8(json).map_err(|_| Untrusted::BadSignature)?.to_owned();
        Ok(Self { signer: KeyId(*signer), signature: Signature(*signature), json })
    }
}

/// Signs `letter` for one reader and seals it to them.
pub fn seal_letter(
    from: &Keys,
    to: &PublicKeys,
    letter: &impl Serialize,
    rng: &mut impl CryptoRng,
) -> Result<Vec<u8>, Untrusted> {
    to.seal.seal(&Signed::new(from, Purpose::Letter { to: to.id }, letter).to_bytes(), rng)
}

pub fn unseal_letter(reader: &Keys, sealed: &[u8]) -> Result<Signed, Untrusted> {
    Signed::from_bytes(&reader.unseal(sealed)?)
}

pub fn open_letter<T: DeserializeOwned>(reader: &Keys, sealed: &[u8]) -> Result<Verified<T>, Untrusted> {
    unseal_letter(reader, sealed)?.verify(Purpose::Letter { to: reader.id() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::Seed;

    fn keys() -> Keys {
        Keys::new(&Seed::random(&mut rand::rng()))
    }

    #[test]
    fn a_letter_with_any_byte_changed_does_not_open() {
        let (writer, reader) = (keys(), keys());
        let sealed = seal_letter(&writer, &reader.public(), &"yes", &mut rand::rng()).unwrap();
        assert_eq!(open_letter::<String>(&reader, &sealed).unwrap().into_parts(), (writer.id(), "yes".to_owned()));
        for index in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[index] ^= 1;
            assert!(open_letter::<String>(&reader, &changed).is_err(), "byte {index}");
        }
    }

    #[test]
    fn a_reader_cannot_pass_a_letter_on_as_if_it_were_for_another() {
        let (writer, reader, other) = (keys(), keys(), keys());
        let sealed = seal_letter(&writer, &reader.public(), &"yes", &mut rand::rng()).unwrap();
        let passed_on = other.public().seal.seal(&reader.unseal(&sealed).unwrap(), &mut rand::rng()).unwrap();
        assert_eq!(open_letter::<String>(&other, &passed_on).err(), Some(Untrusted::BadSignature));
    }
}
