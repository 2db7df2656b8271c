//! Keeps an agent in a loop from burying the person in dialogs, or filling their disk.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use countersign_core::call::SessionKey;
use countersign_core::id::InviteId;

use crate::state::State;
use crate::waiting::Sender;
use crate::{Error, Waiting};

/// After this many requests with no answer from the person, more of them neither open the dialog nor notify.
const LOUD_PER_SESSION: u32 = 20;
const LOUD_PER_INVITE: u32 = 60;
/// A pause that makes a fresh start.
const CALM: Duration = Duration::from_secs(300);

const DAY: Duration = Duration::from_secs(24 * 3600);
const MIB: u64 = 1 << 20;

#[derive(Default)]
pub struct Flood(HashMap<InviteId, Tally>);

#[derive(Default)]
struct Tally {
    /// Each session's requests since the person last answered this invite, and when the latest came.
    unanswered: HashMap<Option<SessionKey>, (u32, Instant)>,
    /// The bytes offered since the day began, and when that was.
    today: Option<(u64, Instant)>,
}

impl Flood {
    /// Counts a new request, and returns whether it is to wait in the inbox without a sound.
    pub fn is_quiet(&mut self, waiting: &Waiting, sender: &Sender) -> bool {
        let unanswered = &mut self.0.entry(sender.invite).or_default().unanswered;
        unanswered.retain(|_, (_, latest)| latest.elapsed() < CALM);
        if unanswered.values().map(|(count, _)| count).sum::<u32>() >= LOUD_PER_INVITE {
            // The flood goes on, so none of it is a pause.
            unanswered.values_mut().for_each(|(_, latest)| *latest = Instant::now());
            return true;
        }
        let session = waiting.request.origin.session_key(sender.sandbox.id);
        let before = unanswered.get(&session).map_or(0, |(count, _)| *count);
        unanswered.insert(session, ((before + 1).min(LOUD_PER_SESSION), Instant::now()));
        before == LOUD_PER_SESSION
    }

    pub fn answered(&mut self, invite: InviteId) {
        self.0.entry(invite).or_default().unanswered.clear();
    }
}

impl State {
    pub fn check_room_to_wait(&self, sender: &Sender) -> Result<(), Error> {
        let senders = || self.inbox.iter().filter_map(|waiting| waiting.sender.as_ref());
        let settings = &self.policy.settings;
        let (count, whose, option) = match senders().filter(|other| other.invite == sender.invite).count() as u64 {
            count if count >= settings.waiting_per_invite => (count, " from this invite", "--waiting"),
            _ if senders().count() as u64 >= settings.waiting_in_all => {
                (settings.waiting_in_all, "", "--waiting-in-all")
            }
            _ => return Ok(()),
        };
        Err(Error::BadInput(format!(
            "{count} requests{whose} are already waiting; answer some first, or raise `countersign settings {option}`"
        )))
    }

    /// Counts something that an invite wants stored against what it may add in a day.
    pub fn check_room_on_disk(&mut self, sender: &Sender, what: &impl serde::Serialize) -> Result<(), Error> {
        let (limit, today) =
            (self.policy.settings.daily_mib, &mut self.flood.0.entry(sender.invite).or_default().today);
        let (taken, since) = today.filter(|(_, since)| since.elapsed() < DAY).unwrap_or((0, Instant::now()));
        let taken = taken + countersign_core::to_json(what).len() as u64;
        *today = Some((taken, since));
        if taken <= limit.saturating_mul(MIB) {
            return Ok(());
        }
        let name = self.policy.invites.get(&sender.invite).map_or("", |invite| &invite.name);
        let why = format!(
            "the invite “{name}” has used its {limit} MiB for today, so its requests are refused and its history is not kept; stop its agent, or raise `countersign settings --daily-mib`"
        );
        self.fault = Some(why.clone());
        Err(Error::BadInput(why))
    }
}
