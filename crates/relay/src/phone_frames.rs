//! The frames that are from a phone, or about one, and who may send each.

use bytes::Bytes;
use countersign_core::id::Digest;
use countersign_core::phone::PhoneStop;
use countersign_wire::protocol::{FromRelay, RelayRefusal, ToRelay};

use crate::mailbox::{Account, Notice, PhoneWrite, Roster, Write, history_of};
use crate::session::{Client, Reply, Seat, database_fault, fault};

/// A computer that stops saying so has gone, whatever it said last.
const LONGEST_QUIET_MS: u64 = 60_000;
const LONGEST_ORIGIN: usize = 300;

/// What to store, with the frame's tag if it has one; or that tag and why not.
type Taken = Result<(Option<u64>, Write), (u64, String)>;

impl Seat {
    pub(crate) fn phone_frame(
        &self,
        head: ToRelay,
        body: Bytes,
        is_phone: bool,
        roster: &Roster,
    ) -> Result<Taken, RelayRefusal> {
        let Client { key, invite, .. } = self.client;
        let is_computer = invite.is_none() && !is_phone;
        let (tag, write) = match head {
            ToRelay::SendToPhone { tag, to, about, rings } if !is_phone => {
                if !roster.is_live_phone(to) {
                    return Ok(Err((tag, "that is not one of the person's phones".into())));
                }
                // With the writer's key in it, nobody can replace another's letter.
                let notice = Some(Notice { phone: to, about: Digest::of_json(&(key, about)), rings });
                // A request must not wait behind the receipts of all the days on which the app was not opened.
                let recipient = if rings { to } else { history_of(to) };
                let account = invite.map_or(Account::Devices, Account::Invite);
                return Ok(Ok((Some(tag), Write::Letter { recipient, account, sealed: body, notice })));
            }
            ToRelay::PutPhone { tag, phone, origin, revoked } if is_computer && origin.len() <= LONGEST_ORIGIN => {
                (Some(tag), PhoneWrite::Put { phone, origin, revoked })
            }
            ToRelay::TakeOverStop { tag, phone, stop } if is_computer => {
                (Some(tag), PhoneWrite::TakeOverStop { phone, stop })
            }
            ToRelay::Active { for_ms } if is_computer => {
                (None, PhoneWrite::Quiet { for_ms: for_ms.min(LONGEST_QUIET_MS) as i64 })
            }
            ToRelay::Stop { tag, stop, signature } if is_phone => {
                let stop = PhoneStop { phone: key, stop, signature };
                // No computer would take it over, and so nothing could lift it.
                if !stop.is_genuine() {
                    return Ok(Err((tag, "the stop's signature is wrong".into())));
                }
                (Some(tag), PhoneWrite::Stop(stop))
            }
            ToRelay::PutPush { tag, endpoint } if is_phone => {
                if let Some(Err(why)) = endpoint.as_deref().map(|endpoint| self.shared.pusher.checked(endpoint)) {
                    return Ok(Err((tag, why.to_string())));
                }
                (Some(tag), PhoneWrite::Subscribe { phone: key, endpoint: endpoint.unwrap_or_default() })
            }
            _ => return Err(fault("this client may not send that frame")),
        };
        Ok(Ok((tag, Write::Phone(Box::new(write)))))
    }

    pub(crate) async fn push_state(&self, tag: u64) -> Result<Reply, RelayRefusal> {
        let (mailbox, Client { person, key: phone, .. }) = (&self.shared.mailbox, self.client);
        let key = self.shared.pusher.public_key(mailbox).await.map_err(fault)?;
        let endpoint = mailbox.endpoint(person, phone).await.map_err(database_fault)?;
        Ok(Reply::Frame(Box::new(FromRelay::Push { tag, key, endpoint }), Bytes::new()))
    }
}
