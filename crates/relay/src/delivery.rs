//! What a relay has for one client: its rules and its mail, in order, and then its history.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use countersign_core::time::Timestamp;
use countersign_wire::poll::Cursor;
use countersign_wire::protocol::{FromRelay, HEARTBEAT, RelayRefusal, UNHURRIED_BYTES};

use crate::mailbox::{Mail, PAGE, Rules, history_of};
use crate::meter::Held;
use crate::session::{Client, Seat, database_fault};
use crate::wakeups::{Stored, Subscription, Topic};

/// It holds two pages of small letters at most, and one large one, however slow the reader.
pub struct Delivery<'a> {
    seat: &'a Seat,
    /// Just after the last frame that was returned.
    pub cursor: Cursor,
    page: VecDeque<Mail>,
    may_have_more: bool,
    /// The last read of the database reached the end of the mailbox.
    has_caught_up: bool,
    new_mail: Subscription,
    new_roster: Subscription,
    /// Only a device has any.
    history: Option<Box<History>>,
}

struct History {
    /// What may be sent without waiting for an acknowledgement.
    page: VecDeque<Mail>,
    may_have_more: bool,
    news: Subscription,
}

struct SharedRules(Arc<Rules>);

impl AsRef<[u8]> for SharedRules {
    fn as_ref(&self) -> &[u8] {
        self.0.body()
    }
}

/// A letter that counts against its reader's memory until the transport lets go of it.
struct Counted {
    sealed: Vec<u8>,
    _held: Held,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.sealed
    }
}

impl Seat {
    pub fn delivery(&self, cursor: Cursor) -> Delivery<'_> {
        let (wakeups, person) = (&self.shared.mailbox.wakeups, self.client.person);
        let new_mail = wakeups.subscribe(Topic::mail(person, self.client.key));
        let new_roster = wakeups.subscribe(Topic::Roster(person));
        let page = VecDeque::new();
        let history = self.client.invite.is_none().then(|| {
            let news = wakeups.subscribe(Topic::mail(person, history_of(self.client.key)));
            Box::new(History { page: VecDeque::new(), may_have_more: true, news })
        });
        Delivery { seat: self, cursor, page, may_have_more: true, has_caught_up: false, new_mail, new_roster, history }
    }
}

impl Delivery<'_> {
    /// The next frame and its body; a beat, if there has been none for a [`HEARTBEAT`].
    pub async fn next(&mut self) -> Result<(FromRelay, Bytes), RelayRefusal> {
        let beat = tokio::time::Instant::now() + HEARTBEAT;
        loop {
            if let Some(frame) = self.ready().await? {
                return Ok(frame);
            }
            let roster = self.seat.standing(0).await?;
            let invite = self.seat.client.invite.and_then(|invite| roster.invites.get(&invite));
            let left = invite.map_or(HEARTBEAT, |invite| invite.expires.since(self.seat.shared.mailbox.now()));
            drop(roster);
            let new_history = async {
                let Some(history) = &mut self.history else { return std::future::pending().await };
                history.news.woken().await;
                history.may_have_more = true;
            };
            tokio::select! {
                () = new_history => {}
                () = self.new_mail.woken() => self.may_have_more = true,
                () = self.new_roster.woken() => {}
                () = tokio::time::sleep(left), if left < HEARTBEAT => {}
                () = tokio::time::sleep_until(beat) => return Ok((FromRelay::Beat, Bytes::new())),
            }
        }
    }

    /// The next frame, if there is one now.
    pub async fn ready(&mut self) -> Result<Option<(FromRelay, Bytes)>, RelayRefusal> {
        let (seat, client) = (self.seat, self.seat.client);
        let mailbox = &seat.shared.mailbox;
        let age_ms = |stored: Timestamp| mailbox.now().since(stored).as_millis() as u64;
        loop {
            // History that is ready must not keep this from looking.
            self.may_have_more |= self.new_mail.was_woken();
            if self.page.is_empty() && self.may_have_more {
                self.page = self.next_page().await?.into();
                self.may_have_more = !self.has_caught_up;
            }
            // A letter names the epoch that it was stored in, so a decision never overtakes the rule that it made.
            let roster = seat.standing(self.page.front().map_or(0, |mail| mail.epoch)).await?;
            if let Some((&id, invite)) = client.invite.and_then(|invite| roster.invites.get_key_value(&invite))
                && invite.revision > self.cursor.rules
            {
                let rules = seat.person.rules(mailbox, id, self.cursor.rules, invite.revision);
                let rules = Box::pin(rules).await.map_err(database_fault)?;
                self.cursor.rules = rules.revision;
                return Ok(Some((rules.head(mailbox.now()), Bytes::from_owner(SharedRules(rules)))));
            }
            // A device is sent no rules, so that part of its cursor counts the phones' stops.
            let stops = roster.phones.values().filter_map(|phone| phone.stop).filter(|_| client.invite.is_none());
            if let Some((epoch, stop)) = stops.filter(|(epoch, _)| *epoch > self.cursor.rules).min_by_key(|one| one.0) {
                self.cursor.rules = epoch;
                return Ok(Some((FromRelay::Stopped(stop), Bytes::new())));
            }
            let is_history = self.page.is_empty();
            let next = if is_history { Box::pin(self.next_history()).await? } else { self.page.pop_front() };
            let Some(Mail { seq, stored, size, sealed, .. }) = next else { return Ok(None) };
            let held = seat.hold(size)?;
            let recipient = if is_history { history_of(client.key) } else { client.key };
            let sealed = match sealed {
                Some(small) => Some(small),
                None => Box::pin(mailbox.letter(client.person, recipient, seq)).await.map_err(database_fault)?,
            };
            let (cursor, head) = match is_history {
                true => (&mut self.cursor.history, FromRelay::History { seq, age_ms: age_ms(stored) }),
                false => (&mut self.cursor.mail, FromRelay::Mail { seq, age_ms: age_ms(stored) }),
            };
            *cursor = seq;
            if let Some(sealed) = sealed {
                seat.shared.monitor.delivered();
                return Ok(Some((head, Bytes::from_owner(Counted { sealed, _held: held }))));
            }
        }
    }

    /// Only the oldest few letters are ever on their way, so the cursor and the mailbox say all that there is to know.
    async fn next_history(&mut self) -> Result<Option<Mail>, RelayRefusal> {
        let (Some(history), Client { person, key, .. }) = (&mut self.history, self.seat.client) else {
            return Ok(None);
        };
        if history.page.is_empty() && (std::mem::take(&mut history.may_have_more) | history.news.was_woken()) {
            let mut ahead = 0;
            let has_room = |mail: &Mail| {
                ahead += mail.size;
                ahead - mail.size < UNHURRIED_BYTES
            };
            let oldest = self.seat.shared.mailbox.page(person, history_of(key), 0).await.map_err(database_fault)?;
            history.page.extend(oldest.into_iter().take_while(has_room).filter(|mail| mail.seq > self.cursor.history));
        }
        Ok(history.page.pop_front())
    }

    async fn next_page(&mut self) -> Result<Vec<Mail>, RelayRefusal> {
        let (Client { person, key, .. }, after) = (self.seat.client, self.cursor.mail);
        if let Some(unread) = self.new_mail.take_unread().filter(|_| self.has_caught_up) {
            // Mailboxes can share a topic, and the read may have seen a letter before its news came.
            let is_ours =
                |letter: &Stored| (letter.person, letter.recipient) == (person, key) && letter.mail.seq > after;
            return Ok(unread.into_iter().filter(is_ours).map(|letter| letter.mail).collect());
        }
        self.has_caught_up = false;
        self.new_mail.begin_reading();
        let page = self.seat.shared.mailbox.page(person, key, after).await.map_err(database_fault)?;
        self.has_caught_up = page.len() < PAGE;
        Ok(page)
    }
}
