//! Tells the sessions that care when something has been stored.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use countersign_core::id::KeyId;
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A short name for a mailbox. Two that share one are only woken more often.
    Mail(u64),
    /// A person's devices, invites and rule sets.
    Roster(KeyId),
}

impl Topic {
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

/// Each topic has its number of subscriptions with it.
#[derive(Clone, Default)]
pub struct Wakeups(Arc<Mutex<Topics>>);

type Topics = HashMap<Topic, (watch::Sender<()>, usize)>;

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
        let (sender, count) = topics.entry(topic).or_default();
        *count += 1;
        Subscription { wakeups: self.clone(), topic, receiver: sender.subscribe() }
    }

    pub fn wake(&self, topic: Topic) {
        self.topics().get(&topic).into_iter().for_each(|(sender, _)| sender.send_replace(()));
    }

    /// For when news may have been missed.
    pub fn wake_all(&self) {
        self.topics().values().for_each(|(sender, _)| sender.send_replace(()));
    }
}

impl Subscription {
    /// Returns at once if a wake-up came since the last look.
    pub async fn woken(&mut self) {
        let _ = self.receiver.changed().await;
    }

    pub fn was_woken(&mut self) -> bool {
        self.receiver.borrow_and_update().has_changed()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.wakeups.topics();
        if let Some((_, count)) = topics.get_mut(&self.topic) {
            *count -= 1;
            if *count == 0 {
                topics.remove(&self.topic);
            }
        }
    }
}
