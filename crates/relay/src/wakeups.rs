//! Tells the sessions that care when something has been stored, and if it can, what.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use countersign_core::id::KeyId;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::mailbox::{Mail, PAGE};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A short name for a mailbox. Two that share one are only woken more often.
    Mail(u64),
    /// A person's devices, invites and rule sets.
    Roster(KeyId),
}

impl Topic {
    /// Some phone may soon be due a push.
    pub const PUSHES: Self = Topic::Mail(0);

    pub fn mail(person: KeyId, recipient: KeyId) -> Self {
        let start = |key: KeyId| u64::from_be_bytes(std::array::from_fn(|index| key.0[index]));
        Topic::Mail(start(person).rotate_left(1) ^ start(recipient))
    }

    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.len() <= 16)
            .map(Topic::Mail)
            .or_else(|| text.parse().ok().map(Topic::Roster))
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Topic::Mail(name) => write!(f, "{name:x}"),
            Topic::Roster(person) => write!(f, "{person}"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Wakeups(Arc<Mutex<Topics>>);

type Topics = HashMap<Topic, Audience>;

#[derive(Default)]
struct Audience {
    sender: watch::Sender<()>,
    subscriptions: usize,
    /// Every letter that has been stored since the only subscriber began its last read, if that is known.
    unread: Option<(Instant, Vec<Stored>)>,
}

impl Audience {
    fn wake(&mut self) {
        self.unread = None;
        self.sender.send_replace(());
    }
}

/// A letter that this node has just committed.
pub struct Stored {
    pub person: KeyId,
    pub recipient: KeyId,
    pub mail: Mail,
}

pub struct Subscription {
    wakeups: Wakeups,
    topic: Topic,
    receiver: watch::Receiver<()>,
}

impl Wakeups {
    fn topics(&self) -> MutexGuard<'_, Topics> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(&self, topic: Topic) -> Subscription {
        let mut topics = self.topics();
        let audience = topics.entry(topic).or_default();
        (audience.subscriptions, audience.unread) = (audience.subscriptions + 1, None);
        Subscription { wakeups: self.clone(), topic, receiver: audience.sender.subscribe() }
    }

    pub fn wake(&self, topic: Topic) {
        self.topics().get_mut(&topic).into_iter().for_each(Audience::wake);
    }

    /// Spares the reader a trip to the database. Other nodes' letters for this person are all from before `alone_since`.
    pub fn hand_over(&self, letter: Stored, alone_since: Instant) {
        let mut topics = self.topics();
        let Some(audience) = topics.get_mut(&Topic::mail(letter.person, letter.recipient)) else { return };
        match &mut audience.unread {
            Some((read, unread)) if *read > alone_since && unread.len() < PAGE => unread.push(letter),
            other => *other = None,
        }
        audience.sender.send_replace(());
    }

    /// For when news may have been missed.
    pub fn wake_all(&self) {
        self.topics().values_mut().for_each(Audience::wake);
    }
}

impl Subscription {
    /// Returns at once if a wake-up came since the last look.
    pub async fn woken(&mut self) {
        let _ = self.receiver.changed().await;
    }

    /// Call this just before each read of the database.
    pub fn begin_reading(&self) {
        if let Some(audience) = self.wakeups.topics().get_mut(&self.topic) {
            audience.unread = (audience.subscriptions == 1).then(|| (Instant::now(), Vec::new()));
        }
    }

    /// All that has come since that read began or this was last called, in order. `None` if only the database knows.
    pub fn take_unread(&self) -> Option<Vec<Stored>> {
        Some(std::mem::take(&mut self.wakeups.topics().get_mut(&self.topic)?.unread.as_mut()?.1))
    }

    pub fn was_woken(&mut self) -> bool {
        self.receiver.borrow_and_update().has_changed()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.wakeups.topics();
        if let Some(audience) = topics.get_mut(&self.topic) {
            audience.subscriptions -= 1;
            if audience.subscriptions == 0 {
                topics.remove(&self.topic);
            }
        }
    }
}
