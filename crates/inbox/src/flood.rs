//! Keeps an agent in a loop from burying the person in dialogs, or filling their disk.

use std::collections::HashMap;
use std::time::Duration;

use countersign_core::call::SessionKey;
use countersign_core::id::InviteId;

use crate::{Effect, Inbox, Now, Sender, Step, Waiting};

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
    /// Each session's requests since the person last answered this invite, and the uptime at which the latest came.
    unanswered: HashMap<Option<SessionKey>, (u32, Duration)>,
    /// The bytes offered since the day began, and when that was.
    today: Option<(u64, Duration)>,
}

impl Flood {
    /// Counts a new request, and returns whether it is to wait in the inbox without a sound.
    pub fn is_quiet(&mut self, waiting: &Waiting, sender: &Sender, now: Now) -> bool {
        let unanswered = &mut self.0.entry(sender.invite).or_default().unanswered;
        unanswered.retain(|_, (_, latest)| now.uptime < *latest + CALM);
        if unanswered.values().map(|(count, _)| count).sum::<u32>() >= LOUD_PER_INVITE {
            // The flood goes on, so none of it is a pause.
            unanswered.values_mut().for_each(|(_, latest)| *latest = now.uptime);
            return true;
        }
        let session = waiting.request.origin.session_key(sender.sandbox.id);
        let before = unanswered.get(&session).map_or(0, |(count, _)| *count);
        unanswered.insert(session, ((before + 1).min(LOUD_PER_SESSION), now.uptime));
        before == LOUD_PER_SESSION
    }

    pub fn answered(&mut self, invite: InviteId) {
        self.0.entry(invite).or_default().unanswered.clear();
    }
}

impl Inbox {
    pub(crate) fn check_room_to_wait(&self, sender: &Sender) -> Result<(), String> {
        let senders = || self.waiting.iter().filter_map(|waiting| waiting.sender());
        let settings = &self.policy.settings;
        let (count, whose, option) = match senders().filter(|other| other.invite == sender.invite).count() as u64 {
            count if count >= settings.waiting_per_invite => (count, " from this invite", "--waiting"),
            _ if senders().count() as u64 >= settings.waiting_in_all => {
                (settings.waiting_in_all, "", "--waiting-in-all")
            }
            _ => return Ok(()),
        };
        Err(format!(
            "{count} requests{whose} are already waiting; answer some first, or raise `countersign settings {option}`"
        ))
    }

    /// Counts something that an invite wants stored against what it may add in a day.
    pub(crate) fn check_room_on_disk(
        &mut self,
        step: &mut Step,
        sender: &Sender,
        bytes: usize,
        now: Now,
    ) -> Result<(), String> {
        let (limit, today) =
            (self.policy.settings.daily_mib, &mut self.flood.0.entry(sender.invite).or_default().today);
        let (taken, since) = today.filter(|(_, since)| now.uptime < *since + DAY).unwrap_or((0, now.uptime));
        let taken = taken + bytes as u64;
        *today = Some((taken, since));
        if taken <= limit.saturating_mul(MIB) {
            return Ok(());
        }
        let name = self.policy.invites.get(&sender.invite).map_or("", |invite| &invite.name);
        let why = format!(
            "the invite “{name}” has used its {limit} MiB for today, so its requests are refused and its history is not kept; stop its agent, or raise `countersign settings --daily-mib`"
        );
        step.effects.push(Effect::Fault(why.clone()));
        Err(why)
    }
}
