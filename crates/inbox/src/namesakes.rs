//! A sandbox tells its own conversations apart. Only the approver sees that two sandboxes have chosen the same name.

use std::collections::VecDeque;
use std::time::Duration;

use countersign_core::call::Origin;
use countersign_core::id::{Digest, KeyId};
use countersign_core::time::Timestamp;

const MOST_NAMES: usize = 2_000;
/// A name that has not been used for this long is free again.
const AT_WORK: Duration = Duration::from_secs(24 * 3600);

/// The names that are in use, the least recent first.
#[derive(Default)]
pub(crate) struct Namesakes(VecDeque<Held>);

struct Held {
    /// With its project.
    name: Digest,
    by: KeyId,
    used: Timestamp,
}

impl Namesakes {
    /// The first sandbox keeps a name as it is. Any other gets the start of its key, which the inbox also shows.
    pub fn tell_apart(&mut self, origin: &mut Origin, sandbox: KeyId, now: Timestamp) {
        let Some(conversation) = &mut origin.context.conversation else { return };
        let name = Digest::of_json(&(&origin.project.id, conversation.to_lowercase()));
        let held = self.0.iter().position(|held| held.name == name).and_then(|place| self.0.remove(place));
        let by = held.filter(|held| now.since(held.used) < AT_WORK).map_or(sandbox, |held| held.by);
        if by != sandbox {
            *conversation = format!("{conversation} #{sandbox:.4}");
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_NAMES - 1));
        self.0.push_back(Held { name, by, used: now });
    }
}
