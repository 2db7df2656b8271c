//! The one-time code that pairs a phone.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use zeroize::Zeroizing;

use crate::id::{Digest, InviteId, KeyId, SealKey};
use crate::keys::{Keys, PublicKeys, Seed};
use crate::message::Pass;

const PREFIX: &str = "csp1_";
const CHECK_BYTES: usize = 4;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadCode {
    #[error("that is not a code for a phone; get one under Connections, or with `countersign devices add --phone`")]
    NotACode,
    #[error("the code is in a newer format; close this app and open it again, so that it is updated")]
    Newer,
    #[error("the code is cut short or mistyped; scan or copy it again")]
    Damaged,
}

#[derive(Clone)]
pub struct Code {
    pub person: KeyId,
    pub invite: InviteId,
    pub seed: Seed,
    /// The computer that showed it, and so the first that the phone believes.
    pub computer: PublicKeys,
    pub relay: String,
}

impl Code {
    pub fn pass(&self, phone: PublicKeys) -> Pass {
        Pass::new(self.invite, &Keys::new(&self.seed), phone)
    }

    pub fn encode(&self) -> Zeroizing<String> {
        let Self { person, invite, seed, computer, relay } = self;
        let fields = [&person.0[..], &invite.0, &*seed.0, &computer.id.0, &computer.seal.0, relay.as_bytes()];
        let mut bytes = Zeroizing::new(fields.concat());
        let check = Digest::of(&*bytes);
        bytes.extend(&check.0[..CHECK_BYTES]);
        Zeroizing::new(format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(&*bytes)))
    }

    /// Takes the code, or a link that has it as its fragment.
    pub fn decode(text: &str) -> Result<Self, BadCode> {
        let text = text.rsplit('#').next().unwrap_or(text).trim_matches(|c: char| c.is_whitespace() || c == '"');
        let Some(encoded) = text.strip_prefix(PREFIX) else {
            let version = text.strip_prefix("csp").and_then(|rest| rest.split_once('_')?.0.parse::<u32>().ok());
            return Err(if version.is_some() { BadCode::Newer } else { BadCode::NotACode });
        };
        let bytes = Zeroizing::new(URL_SAFE_NO_PAD.decode(encoded).map_err(|_| BadCode::Damaged)?);
        Self::from_bytes(&bytes).ok_or(BadCode::Damaged)
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (fields, check) = bytes.split_last_chunk::<CHECK_BYTES>()?;
        Digest::of(fields).0.starts_with(check).then_some(())?;
        let (person, rest) = fields.split_first_chunk()?;
        let (invite, rest) = rest.split_first_chunk()?;
        let (seed, rest) = rest.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (seal, relay) = rest.split_first_chunk()?;
        Some(Self {
            person: KeyId(*person),
            invite: InviteId(*invite),
            seed: Seed(Zeroizing::new(*seed)),
            computer: PublicKeys { id: KeyId(*id), seal: SealKey(*seal) },
            relay: str::from_utf8(relay).ok()?.to_owned(),
        })
    }
}
