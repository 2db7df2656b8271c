//! How a client proves itself when each of its requests may reach another node.
//!
//! Challenges and tickets are signed with a key in the database, so any node can check what another made.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_core::id::{InviteId, KeyId, Nonce};
use countersign_wire::protocol::RelayRefusal;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::session::{Client, Seat, Shared, fault};

const CHALLENGE_SECONDS: u32 = 60;
const TICKET_LIFE: Duration = Duration::from_secs(12 * 3600);

impl Shared {
    fn mac(&self, purpose: &str, bytes: &[u8]) -> Hmac<Sha256> {
        Hmac::<Sha256>::new(&self.mailbox.ticket_key.into()).chain_update(purpose).chain_update(bytes)
    }

    fn seconds(&self) -> u32 {
        (self.mailbox.now().0 / 1000) as u32
    }

    /// A nonce that every node takes for a minute: the time, four random bytes, and their signature.
    pub fn challenge(&self) -> Nonce {
        let mut nonce = Nonce::random(&mut rand::rng());
        let (signed, signature) = nonce.0.split_at_mut(8);
        signed[..4].copy_from_slice(&self.seconds().to_be_bytes());
        signature.copy_from_slice(&self.mac("challenge", signed).finalize().into_bytes()[..8]);
        nonce
    }

    /// [`Shared::admit`], for a `nonce` that the client has brought back from [`Shared::challenge`].
    pub async fn admit_challenged(
        self: &Arc<Self>,
        hello: &Bytes,
        nonce: Nonce,
        page: Option<&str>,
    ) -> Result<Seat, RelayRefusal> {
        let ([a, b, c, d, ..], (signed, signature)) = (nonce.0, nonce.0.split_at(8));
        let is_recent = self.seconds().abs_diff(u32::from_be_bytes([a, b, c, d])) <= CHALLENGE_SECONDS;
        if !is_recent || self.mac("challenge", signed).verify_truncated_left(signature).is_err() {
            return Err(fault("the challenge is too old, or not this relay's"));
        }
        self.admit(hello, nonce, page).await
    }

    /// Seats the holder of a [`Seat::ticket`], unless its invite or device has ended since.
    pub async fn redeem(self: &Arc<Self>, ticket: &str) -> Result<Seat, RelayRefusal> {
        let client = self.holder(ticket).ok_or_else(|| fault("the ticket is too old, or not this relay's"))?;
        self.current_roster(client.person).await?;
        self.seat(client).await
    }

    fn holder(&self, ticket: &str) -> Option<Client> {
        let bytes = hex::decode(ticket).ok()?;
        let (signed, signature) = bytes.split_last_chunk::<32>()?;
        self.mac("ticket", signed).verify_slice(signature).ok()?;
        let (expires, rest) = signed.split_first_chunk()?;
        let (person, rest) = rest.split_first_chunk()?;
        let (key, invite) = rest.split_first_chunk()?;
        let client = Client { person: KeyId(*person), key: KeyId(*key), invite: invite.try_into().ok().map(InviteId) };
        (self.mailbox.now().0 < i64::from_be_bytes(*expires)).then_some(client)
    }
}

impl Seat {
    /// Stands for this client's hello in later requests. It is a secret, so it belongs in no URL.
    pub fn ticket(&self) -> String {
        let Client { person, key, invite } = self.client;
        let expires = (self.shared.mailbox.now() + TICKET_LIFE).0.to_be_bytes();
        let mut bytes = [&expires[..], &person.0, &key.0, invite.as_ref().map_or(&[], |invite| &invite.0)].concat();
        bytes.extend(self.shared.mac("ticket", &bytes).finalize().into_bytes());
        hex::encode(bytes)
    }
}
