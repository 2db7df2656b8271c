//! What this node keeps in memory about the people it is serving, so that a letter costs no look-up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use countersign_core::id::{InviteId, KeyId};
use tokio::sync::Mutex as Turns;

use crate::mailbox::{Mailbox, Result, Roster, Rules};
use crate::meter::Meter;
use crate::wakeups::{Subscription, Topic};

#[derive(Default)]
pub struct People(Mutex<HashMap<KeyId, Arc<Person>>>);

pub struct Person {
    id: KeyId,
    pub meter: Meter,
    /// Each is a write too, but does not count against the rate of letters.
    pub acknowledgements: Meter,
    roster: Turns<(Option<Arc<Roster>>, Subscription)>,
    /// The rule sets that are being sent. An invite's sandboxes that have the same revision share one copy.
    rules: Turns<HashMap<(InviteId, i64), Weak<Rules>>>,
}

impl People {
    pub fn get(&self, id: KeyId, mailbox: &Mailbox) -> Arc<Person> {
        let new = || {
            let roster = Turns::new((None, mailbox.wakeups.subscribe(Topic::Roster(id))));
            Arc::new(Person {
                id,
                meter: Meter::default(),
                acknowledgements: Meter::default(),
                roster,
                rules: Turns::default(),
            })
        };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert_with(new).clone()
    }

    pub fn forget_the_absent(&self) {
        let mut people = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        people.retain(|_, person| Arc::strong_count(person) > 1 || !person.meter.is_at_rest());
    }
}

impl Person {
    /// As of `epoch` or later, and of every change that this node has heard of.
    pub async fn roster(&self, mailbox: &Mailbox, epoch: i64) -> Result<Arc<Roster>> {
        let (known, changes) = &mut *self.roster.lock().await;
        let has_changed = changes.was_woken();
        let roster = match known.take().filter(|known| !has_changed && known.epoch >= epoch) {
            Some(known) => known,
            None => Arc::new(Box::pin(mailbox.roster(self.id)).await?),
        };
        Ok(known.insert(roster).clone())
    }

    /// From the revision `after` to `revision` or a later one.
    pub async fn rules(&self, mailbox: &Mailbox, invite: InviteId, after: i64, revision: i64) -> Result<Arc<Rules>> {
        let mut shared = self.rules.lock().await;
        let known = shared.get(&(invite, after)).and_then(Weak::upgrade);
        if let Some(rules) = known.filter(|rules| rules.revision >= revision) {
            return Ok(rules);
        }
        let rules = Arc::new(mailbox.rules(self.id, invite, after).await?);
        shared.retain(|_, rules| rules.strong_count() > 0);
        shared.insert((invite, after), Arc::downgrade(&rules));
        Ok(rules)
    }
}
