//! The one-line token that carries an invite.

use zeroize::Zeroizing;

use crate::id::{InviteId, KeyId};
use crate::keys::Seed;
use crate::pasted;

const PREFIX: &str = "cs1_";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadToken {
    #[error("the token is not a Countersign token (those begin with {PREFIX}); make one with `countersign invite`")]
    NotAToken,
    #[error("the token is in a newer format; upgrade Countersign on this machine")]
    Newer,
    #[error("the token is cut short or mistyped; copy it again, or make a new one with `countersign invite`")]
    Damaged,
}

#[derive(Clone)]
pub struct Token {
    /// The identity key of the person who made it.
    pub person: KeyId,
    pub invite: InviteId,
    pub seed: Seed,
    /// The length of the person's log when it was made. No rule set from a shorter log is accepted.
    pub rules_floor: u64,
    pub relay: String,
}

impl Token {
    pub fn encode(&self) -> Zeroizing<String> {
        let floor = self.rules_floor.to_be_bytes();
        let fields = [&self.person.0[..], &self.invite.0, &*self.seed.0, &floor, self.relay.as_bytes()];
        pasted::encode(PREFIX, &fields)
    }

    pub fn decode(text: &str) -> Result<Self, BadToken> {
        // Tokens get pasted into settings pages and .env files, with whatever those add.
        let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'));
        let Some(encoded) = text.strip_prefix(PREFIX) else {
            return Err(if pasted::is_of_kind(text, "cs") { BadToken::Newer } else { BadToken::NotAToken });
        };
        pasted::decode(encoded).and_then(|fields| Self::from_fields(&fields)).ok_or(BadToken::Damaged)
    }

    fn from_fields(fields: &[u8]) -> Option<Self> {
        let (person, rest) = fields.split_first_chunk()?;
        let (invite, rest) = rest.split_first_chunk()?;
        let (seed, rest) = rest.split_first_chunk()?;
        let (floor, relay) = rest.split_first_chunk()?;
        Some(Self {
            person: KeyId(*person),
            invite: InviteId(*invite),
            seed: Seed(Zeroizing::new(*seed)),
            rules_floor: u64::from_be_bytes(*floor),
            relay: str::from_utf8(relay).ok()?.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_pasting_but_not_damage() {
        let rng = &mut rand::rng();
        let (person, invite, seed) = (KeyId::random(rng), InviteId::random(rng), Seed::random(rng));
        let text = Token { person, invite, seed, rules_floor: 7, relay: "wss://relay.example".into() }.encode();
        assert_eq!(Token::decode(&format!(" \"{}\"\r\n", *text)).unwrap().encode(), text);
        for length in PREFIX.len()..text.len() {
            assert_eq!(Token::decode(&text[..length]).err(), Some(BadToken::Damaged));
        }
        assert_eq!(Token::decode("cs2_abc").err(), Some(BadToken::Newer));
        assert_eq!(Token::decode("hello").err(), Some(BadToken::NotAToken));
    }
}
