//! The one-time code that pairs a phone.

use zeroize::Zeroizing;

use crate::id::{InviteId, KeyId, SealKey};
use crate::keys::{Keys, PublicKeys, Seed};
use crate::message::Pass;
use crate::pasted;

const PREFIX: &str = "csp1_";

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
        pasted::encode(PREFIX, &fields)
    }

    /// Takes the code, or a link that has it as its fragment.
    pub fn decode(text: &str) -> Result<Self, BadCode> {
        let text = text.rsplit('#').next().unwrap_or(text).trim_matches(|c: char| c.is_whitespace() || c == '"');
        let Some(encoded) = text.strip_prefix(PREFIX) else {
            return Err(if pasted::is_of_kind(text, "csp") { BadCode::Newer } else { BadCode::NotACode });
        };
        pasted::decode(encoded).and_then(|fields| Self::from_fields(&fields)).ok_or(BadCode::Damaged)
    }

    fn from_fields(fields: &[u8]) -> Option<Self> {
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
