//! Tells the sessions that care when something has been stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use countersign_core::id::{InviteId, KeyId};
use tokio::sync::Notify;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Mail { person: KeyId, recipient: KeyId },
    Invite { person: KeyId, invite: InviteId },
    Devices { person: KeyId },
}

#[derive(Default)]
pub struct Wakeups(Mutex<HashMap<Topic, Vec<Arc<Notify>>>>);

pub struct Subscription<'a> {
    wakeups: &'a Wakeups,
    topics: [Topic; 2],
    notify: Arc<Notify>,
}

impl Wakeups {
    fn topics(&self) -> MutexGuard<'_, HashMap<Topic, Vec<Arc<Notify>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(&self, topics: [Topic; 2]) -> Subscription<'_> {
        let notify = Arc::new(Notify::new());
        for topic in topics {
            self.topics().entry(topic).or_default().push(notify.clone());
        }
        Subscription { wakeups: self, topics, notify }
    }

    pub fn wake(&self, topic: Topic) {
        self.topics().get(&topic).into_iter().flatten().for_each(|notify| notify.notify_one());
    }
}

impl Subscription<'_> {
    /// Returns at once if a wake-up came since it last returned.
    pub async fn woken(&self) {
        self.notify.notified().await;
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut topics = self.wakeups.topics();
        for topic in &self.topics {
            let Some(waiting) = topics.get_mut(topic) else { continue };
            waiting.retain(|notify| !Arc::ptr_eq(notify, &self.notify));
            if waiting.is_empty() {
                topics.remove(topic);
            }
        }
    }
}
