//! What one person is using of this node: connections, memory and rate.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use countersign_core::id::InviteId;
use countersign_wire::limits::{Exceeded, Limit, Limits, Share, Whose};

#[derive(Clone, Copy)]
pub enum Use {
    Connections,
    Memory,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Party {
    Invite(InviteId),
    AllInvites,
    Devices,
}

#[derive(Default)]
struct Reading {
    held: [u64; 2],
    /// The letters sent, less those that time has since forgiven, and when that was worked out.
    spent: Option<(f64, Instant)>,
}

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<HashMap<Party, Reading>>>);

/// Gives back what it holds when it is dropped.
pub struct Held {
    meter: Meter,
    invite: Option<InviteId>,
    what: Use,
    amount: u64,
}

fn parties(invite: Option<InviteId>) -> impl Iterator<Item = Party> {
    invite.map(Party::Invite).into_iter().chain([invite.map_or(Party::Devices, |_| Party::AllInvites)])
}

impl Party {
    fn share(self, limits: &Limits) -> (Whose, Share) {
        match self {
            Party::Invite(_) => (Whose::Invite, limits.invite),
            Party::AllInvites | Party::Devices => (Whose::Person, limits.person),
        }
    }
}

impl Meter {
    fn readings(&self) -> MutexGuard<'_, HashMap<Party, Reading>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hold(&self, invite: Option<InviteId>, what: Use, amount: u64, limits: &Limits) -> Result<Held, Exceeded> {
        let mut readings = self.readings();
        for party in parties(invite) {
            let (whose, share) = party.share(limits);
            let (limit, value) = match what {
                Use::Connections => (Limit::Connections(whose), share.connections),
                Use::Memory => (Limit::Memory(whose), share.memory_bytes),
            };
            if readings.entry(party).or_default().held[what as usize] + amount > value {
                return Err(Exceeded { limit, value });
            }
        }
        parties(invite).for_each(|party| readings.entry(party).or_default().held[what as usize] += amount);
        Ok(Held { meter: self.clone(), invite, what, amount })
    }

    /// Counts one letter. A whole minute's worth may come at once.
    pub fn spend(&self, invite: Option<InviteId>, limits: &Limits) -> Result<(), Exceeded> {
        let (mut readings, now) = (self.readings(), Instant::now());
        for party in parties(invite) {
            let (whose, Share { letters_a_minute: value, .. }) = party.share(limits);
            let (spent, since) = readings.entry(party).or_default().spent.get_or_insert((0.0, now));
            *spent = (*spent - (now - *since).as_secs_f64() * value as f64 / 60.0).max(0.0);
            *since = now;
            if *spent + 1.0 > value as f64 {
                return Err(Exceeded { limit: Limit::Rate(whose), value });
            }
        }
        for party in parties(invite) {
            readings.entry(party).or_default().spent.iter_mut().for_each(|(spent, _)| *spent += 1.0);
        }
        Ok(())
    }

    /// Whether a new meter would read the same.
    pub fn is_at_rest(&self) -> bool {
        let is_forgiven = |(_, since): (f64, Instant)| since.elapsed().as_secs() >= 60;
        self.readings().values().all(|reading| reading.held == [0; 2] && reading.spent.is_none_or(is_forgiven))
    }
}

impl Held {
    /// Takes over more of the same thing, held for the same client.
    pub fn join(&mut self, mut more: Held) {
        self.amount += std::mem::take(&mut more.amount);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut readings = self.meter.readings();
        parties(self.invite)
            .for_each(|party| readings.entry(party).or_default().held[self.what as usize] -= self.amount);
    }
}
