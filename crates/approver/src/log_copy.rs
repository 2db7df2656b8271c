//! The sealed copy of its logs that a device keeps at each relay.
//!
//! From it, a home that was put back from an older copy, or restored from a backup, gets all that has changed since.

use std::collections::BTreeMap;

use countersign_core::id::KeyId;
use countersign_core::keys::Keys;
use countersign_core::log::Logs;
use countersign_core::policy::Route;
use countersign_core::signed::{Signed, open_letter, seal_letter};
use countersign_core::version::Version;
use countersign_inbox::Event;
use countersign_wire::protocol::{PART_BYTES, ToRelay, split_list};

use crate::Error;
use crate::link::Sent;
use crate::state::State;

/// The logs in a copy, as far as it can be read. Each piece is a letter from `writer` to itself.
pub fn read(writer: &Keys, copy: &[u8]) -> BTreeMap<KeyId, Vec<Signed>> {
    let mut logs = Logs::default();
    for piece in split_list(copy) {
        let letter = open_letter::<BTreeMap<KeyId, Vec<Signed>>>(writer, piece).map(|letter| letter.into_parts());
        let Some((_, entries)) = letter.ok().filter(|(signer, _)| *signer == writer.id()) else { break };
        for (device, entries) in entries {
            match logs.check(device, entries) {
                Ok(continuation) => logs.add(continuation),
                Err(_) => tracing::warn!("some of a relay's copy of the logs is unusable"),
            }
        }
    }
    logs.whole()
}

impl State {
    /// This device's comes last, since its reply ends the catching up.
    pub fn ask_for_log_copies(&mut self, route: &Route) {
        let (devices, known) =
            ([self.predecessor.as_ref().map(Keys::id), Some(self.keys.id())], self.inbox.logs().version());
        let Some(outgoing) = self.outgoing(route) else { return };
        for device in devices.into_iter().flatten() {
            outgoing.send(Sent::LogWanted(device), |tag| ToRelay::GetLog { tag, device, known: known.clone() }, &[]);
        }
    }

    pub async fn take_log_copy(&mut self, device: KeyId, copy: &[u8]) -> Result<(), Error> {
        let writer = self.predecessor.as_ref().filter(|keys| keys.id() == device).unwrap_or(&self.keys);
        let logs = read(writer, copy);
        if logs.is_empty() { Ok(()) } else { self.run(Event::LogsFromRelay(logs)).await }
    }

    /// Adds what the relay's copy lacks, unless an earlier addition is still on its way.
    pub fn send_log_copy(&mut self, route: &Route) -> Option<()> {
        let (logs, link) = (self.inbox.logs(), self.links.get_mut(route)?);
        let (outgoing, version) = (link.outgoing.as_mut()?, logs.version());
        let follows = link.log_copy.take_if(|held| *held != version)?;
        let sums_up = |(device, length): (&KeyId, &u64)| {
            logs.of(*device).first().is_some_and(|(first, _)| first.is_summary() && first.index >= *length)
        };
        let replaces =
            follows == Version::default() || !version.includes(&follows) || follows.lengths.iter().any(sums_up);
        let entries = if replaces { logs.whole() } else { logs.beyond(&follows) };
        let sealed = seal_letter(&self.keys, &self.keys.public(), &entries, &mut rand::rng()).ok()?;
        let what = Sent::LogCopy(Box::new(version.clone()));
        let head = |tag| ToRelay::PutLog { tag, version, follows, replaces };
        match sealed.len() <= PART_BYTES {
            true => outgoing.send(what, head, &sealed),
            false => outgoing.queue(what, head, sealed),
        }
        Some(())
    }
}
