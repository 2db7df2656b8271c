//! A person's devices, and how each chains to their identity key.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::id::{KeyId, Signature};
use crate::keys::{Keys, Purpose};

/// One device's word that another key is the same person's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Admission {
    pub by: KeyId,
    pub device: KeyId,
    signature: Signature,
}

impl Admission {
    pub fn new(by: &Keys, device: KeyId) -> Self {
        Self { by: by.id(), device, signature: by.sign(Purpose::Admission, &device.0) }
    }

    pub fn is_genuine(&self) -> bool {
        self.by.verify(Purpose::Admission, &self.device.0, &self.signature).is_ok()
    }
}

/// Whether `chain` leads from a `trusted` key to `device` without passing a `revoked` one.
///
/// A chain lists a device's own admission first, then its sponsor's, back to the identity key.
pub fn is_vouched_for(device: KeyId, chain: &[Admission], trusted: &[KeyId], revoked: &BTreeSet<KeyId>) -> bool {
    let mut key = device;
    let mut chain = chain.iter();
    loop {
        if revoked.contains(&key) {
            return false;
        }
        if trusted.contains(&key) {
            return true;
        }
        match chain.next() {
            Some(admission) if admission.device == key && admission.is_genuine() => key = admission.by,
            _ => return false,
        }
    }
}
